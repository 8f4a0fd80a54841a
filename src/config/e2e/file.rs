//! The config's shape. Every scalar is read as its text, with its line, and is given meaning later.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_saphyr::Spanned;

pub type Text = Spanned<Option<String>>;
pub type List<T> = Option<Vec<T>>;
pub type Map<T> = Option<BTreeMap<String, T>>;

/// Like the Go framework, this ignores keys that it does not know.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    pub management_cluster_name: Option<Text>,
    pub images: List<Spanned<Image>>,
    pub providers: List<Spanned<Provider>>,
    pub variables: Map<Text>,
    pub intervals: Map<Spanned<List<Text>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub name: Option<Text>,
    pub load_behavior: Option<Text>,
}

#[derive(Deserialize)]
pub struct Provider {
    pub name: Option<Text>,
    pub r#type: Option<Text>,
    pub versions: List<Spanned<Version>>,
    pub files: List<Spanned<ProviderFile>>,
}

#[derive(Deserialize)]
pub struct Version {
    pub name: Option<Text>,
    pub value: Option<Text>,
    pub r#type: Option<Text>,
    pub replacements: List<Spanned<Replacement>>,
    pub files: List<Spanned<ProviderFile>>,
}

#[derive(Deserialize)]
pub struct Replacement {
    pub old: Option<Text>,
    pub new: Option<Text>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderFile {
    pub source_path: Option<Text>,
    pub target_name: Option<Text>,
}

/// Our own key. It is read apart, so that a mistake in it does not hide those elsewhere.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Extra {
    pub capi_harness: Option<Settings>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    pub management: Option<Text>,
    pub management_image: Option<Text>,
    pub cert_manager: Option<Text>,
    pub binaries: Map<Text>,
    pub pin: Map<Text>,
    pub templates: Option<Text>,
    pub flavor: Option<Text>,
    pub base_dir: Option<Text>,
    pub placeholders: Map<Text>,
    pub hooks: Map<Text>,
    pub skip_checks: List<Text>,
    pub limits: Map<Text>,
    pub credential_variables: List<Text>,
    pub tunnel_image: Option<Text>,
    pub parallel: Option<bool>,
    pub scenarios: Map<Spanned<Scenario>>,
    pub matrix: Option<Spanned<Matrix>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Matrix {
    pub scenarios: List<Text>,
    pub flavors: List<Text>,
    pub versions: List<Spanned<VersionPair>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VersionPair {
    pub from: Option<Text>,
    pub to: Option<Text>,
    pub variables: Map<Text>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scenario {
    pub flavor: Option<Text>,
    pub control_plane_machines: Option<Text>,
    pub scale_to: Option<Text>,
    pub worker_machines: Option<Text>,
    pub skip_checks: List<Text>,
    pub variables: Map<Text>,
}
