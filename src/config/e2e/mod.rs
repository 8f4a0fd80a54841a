//! The Go framework's e2e config, read whole, with our own settings under one extra key.

mod file;
mod matrix;
mod providers;
mod reader;
mod settings;

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

pub use providers::{Image, Marker, Provider, ProviderType, Release, SourceType};
use reader::Reader;
pub use reader::{Problem, Scope};
use serde::de::DeserializeOwned;
pub use settings::{Backend, CertManager, ScenarioSettings, Settings};

use super::{Deadlines, Template, Templates, TextSource, Variables, yaml};
use crate::model::{Redactor, Version, go_duration};

/// A config that cannot be used.
#[derive(Debug, thiserror::Error)]
pub struct ConfigError(pub(crate) Vec<Problem>);

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

/// An e2e config. A [`Suite`](crate::suite::Suite) reads its own, and a plain test takes what it needs:
///
/// ```no_run
/// # fn test(client: kube::Client) -> Result<(), capi_harness::ConfigError> {
/// use capi_harness::{Config, Harness, Variables};
///
/// let environment = Variables::from_environment();
/// let config = Config::load("e2e/config.yaml", &environment)?;
/// assert_eq!(config.problems(), []);
/// let harness = Harness::new(client).deadlines(config.deadlines("lifecycle"));
/// let variables = config.variables("lifecycle", &environment);
/// let cluster = harness.cluster().version(variables.get("KUBERNETES_VERSION").unwrap_or("v1.33.4"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) path: PathBuf,
    pub(crate) management_cluster_name: Option<String>,
    pub(crate) images: Vec<Image>,
    pub(crate) providers: Vec<Provider>,
    /// The file's own, less those that the environment overrides.
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) intervals: BTreeMap<String, Duration>,
    pub(crate) templates: Templates,
    pub(crate) settings: Settings,
    problems: Vec<Problem>,
}

impl Config {
    /// Reads a config, putting in `${VARIABLES}` from `environment`.
    ///
    /// # Errors
    /// Only if the file cannot be read or has not the shape of a config. All else is in [`Self::problems`].
    pub fn load(path: impl AsRef<Path>, environment: &Variables) -> Result<Self, ConfigError> {
        let mut reader = Reader { path: path.as_ref(), environment, scope: Scope::Every, problems: Vec::new() };
        let text = yaml::read(reader.path).map_err(|error| reader.complain_at(1, format!("cannot be read: {error}")));
        let Some((file, text)) = text.ok().and_then(|text| Some((reader.document::<file::File>(&text)?, text))) else {
            return Err(ConfigError(reader.problems));
        };
        let ours = reader.document::<file::Extra>(&text).and_then(|extra| extra.capi_harness).unwrap_or_default();
        let pins = ours.pin.clone().unwrap_or_default();
        let providers = reader.providers(file.providers.as_deref().unwrap_or_default(), &pins);
        let labels: Vec<_> = providers.iter().map(|provider| provider.label.as_str()).collect();
        let mut config = Self {
            path: reader.path.to_owned(),
            management_cluster_name: reader.optional(&file.management_cluster_name),
            images: reader.within(Scope::Images, |reader| {
                file.images.iter().flatten().filter_map(|image| reader.image(image)).collect()
            }),
            variables: reader.variables(&file.variables),
            intervals: reader.intervals(&file),
            settings: reader.settings(&ours, &labels),
            providers,
            ..Self::default()
        };
        config.templates = reader.templates(&config, &file, &ours);
        reader.within(Scope::Unused, |reader| reader.versions(&config, &file));
        reader.problems.sort_by_key(|problem| problem.line);
        reader.problems.dedup();
        config.problems = reader.problems;
        Ok(config)
    }

    /// Every problem found in reading it, in the order of its lines.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// The label and version of each provider that a run would install.
    #[doc(hidden)]
    pub fn chosen_versions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.providers.iter().map(|provider| (provider.label.as_str(), provider.release.name.as_str()))
    }

    /// The deadlines of one scenario: its own intervals, then the `default/` ones, then ours.
    pub fn deadlines(&self, scenario: &str) -> Deadlines {
        let interval = |name: &str| {
            [scenario, self.settings.base(scenario), "default"]
                .iter()
                .find_map(|spec| self.intervals.get(&format!("{spec}/{name}")))
                .copied()
        };
        Deadlines { stall: self.settings.stall, ..Deadlines::from_intervals(interval) }
    }

    /// Those of its cell in the matrix, then `environment`, then the scenario's own variables, then the config's.
    pub fn variables(&self, scenario: &str, environment: &Variables) -> Variables {
        let mut variables = environment.clone();
        let own = self.settings.of(scenario).into_iter().flat_map(|settings| &settings.variables);
        own.chain(&self.variables).for_each(|(name, value)| variables.set_default(name, value));
        let of_cell = self.settings.matrix.split(scenario).into_iter().flat_map(|(_, cell)| &cell.variables);
        of_cell.for_each(|(name, value)| variables.set(name, value));
        variables
    }

    /// Teaches the redactor every variable that is listed as a credential, or is named like one.
    pub(crate) fn find_credentials(&self, environment: &Variables, redactor: &Redactor) {
        let Settings { scenarios, matrix, credential_variables: listed, .. } = &self.settings;
        let maps = scenarios.values().map(|own| &own.variables).chain(matrix.cells.iter().map(|cell| &cell.variables));
        let own = maps.chain([&self.variables]).flatten().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in environment.iter().chain(own) {
            // A variable such as KUBECONFIG holds a path, which is no secret.
            let is_path = || value.contains(['/', '.']) && Path::new(value).exists();
            if listed.iter().any(|listed| listed == name) || (Redactor::names_credential(name) && !is_path()) {
                redactor.learn(value);
            }
        }
    }

    /// [`Self::problems`], and those within the templates that it names.
    pub(crate) fn all_problems(&self) -> Vec<String> {
        let is_template = |name: &str| name.starts_with("cluster-template") || name.starts_with("clusterclass-");
        let in_templates =
            self.templates.files.iter().filter(|(name, _)| is_template(name)).filter_map(|(_, source)| match source {
                TextSource::File(path) if path.is_file() => {
                    Template::from_file(path).and_then(|template| template.check_syntax()).err()
                }
                _ => None,
            });
        self.problems.iter().map(Problem::to_string).chain(in_templates.map(|error| error.to_string())).collect()
    }
}

impl Reader<'_> {
    fn document<T: DeserializeOwned>(&mut self, text: &str) -> Option<T> {
        match yaml::documents::<T>(text) {
            Ok(mut documents) if documents.len() == 1 => return documents.pop(),
            Ok(documents) => {
                self.complain_at(1, format!("a config is one YAML document, and this has {}", documents.len()))
            }
            Err(error) => self.complain_at(error.location().map_or(1, |location| location.line()), error),
        }
        None
    }

    /// Only the timeouts matter, since nothing polls.
    fn intervals(&mut self, file: &file::File) -> BTreeMap<String, Duration> {
        let read = |(name, list): (&String, &serde_saphyr::Spanned<file::List<file::Text>>)| {
            let texts = list.value.as_deref().unwrap_or_default();
            if !(1..=2).contains(&texts.len()) {
                self.complain(list, format!("the interval {name} must be a timeout, with or without a polling period"));
            }
            let durations: Vec<_> = texts.iter().map(|text| self.parsed(text, go_duration)).collect();
            Some((name.clone(), (*durations.first()?)?))
        };
        file.intervals.iter().flatten().filter_map(read).collect()
    }

    fn templates(&mut self, config: &Config, file: &file::File, ours: &file::Settings) -> Templates {
        let mut templates = Templates::default();
        // Some providers list their templates under the control plane's entry.
        let mut providers: Vec<_> = config.providers.iter().collect();
        providers.sort_by_key(|provider| provider.r#type != ProviderType::Infrastructure);
        for (name, path) in providers.into_iter().flat_map(|provider| &provider.release.files) {
            templates.files.entry(name.clone()).or_insert(TextSource::File(path.clone()));
        }
        if let Some((text, folder)) = ours.templates.as_ref().zip(self.optional(&ours.templates))
            && let Err(error) = templates.add_folder(&self.folder().join(&folder))
        {
            self.complain(text, format!("cannot read the folder {folder}: {error}"));
        }
        let base = ours.base_dir.as_ref().and_then(|text| self.text(text).map(|path| self.path(text, &path)));
        let cni = self.environment.non_empty("CNI").or(config.variables.get("CNI").map(String::as_str));
        if let Some(path) = cni.filter(|path| !path.is_empty()) {
            let line = file.variables.as_ref().and_then(|all| all.get("CNI")).map_or(1, |text| text.defined.line());
            templates.placeholders.insert("CNI_RESOURCES".into(), self.placeholder_file(line, base.as_deref(), path));
        }
        for (name, text) in ours.placeholders.iter().flatten() {
            if let Some(path) = self.text(text) {
                templates
                    .placeholders
                    .insert(name.clone(), self.placeholder_file(text.defined.line(), base.as_deref(), &path));
            }
        }
        templates
    }

    fn versions(&mut self, config: &Config, file: &file::File) {
        for suffix in ["", "_MANAGEMENT", "_UPGRADE_FROM", "_UPGRADE_TO"] {
            let name = format!("KUBERNETES_VERSION{suffix}");
            let value =
                config.variables.get(&name).filter(|value| !value.is_empty() && !Version::is_release_label(value));
            if let (Some(Err(error)), Some(text)) =
                (value.map(|value| value.parse::<Version>()), file.variables.as_ref().and_then(|all| all.get(&name)))
            {
                self.complain(text, format!("{name}: {error}"));
            }
        }
    }
}
