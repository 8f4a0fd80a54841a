//! Providers' own e2e configs, unchanged.

use capi_harness::{Config, Variables};
use pretty_assertions::assert_eq;

use crate::{shared, support::files_in};

pub fn each_loads_and_lacks_only_what_is_absent_here() {
    // What these providers' Makefiles export.
    let environment: Variables =
        [("PWD", "/absent"), ("MANAGER_IMAGE", "m:1"), ("CAPH_CONTAINER_TAG", "1"), ("CAPH_LATEST_VERSION", "v1.1.99")]
            .into_iter()
            .collect();
    let paths = files_in(&shared("upstream/e2e-configs"));
    assert_eq!(paths.len(), 11);
    for path in paths {
        let config = Config::load(&path, &environment).unwrap();
        let others: Vec<_> =
            config.problems().iter().filter(|problem| !problem.message.contains("it does not exist")).collect();
        assert!(others.is_empty(), "{others:#?}");
        let plain: serde_json::Value = serde_saphyr::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
        let listed = plain["providers"].as_array().unwrap().len();
        assert_eq!(config.chosen_versions().count(), listed, "{}", path.display());
    }
}
