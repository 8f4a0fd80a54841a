//! Our own settings, under the config's `capiHarness` key.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use serde_saphyr::Spanned;

use super::{
    Scope,
    file::{self, List, Map, Text},
    matrix::Matrix,
    reader::{Reader, choose},
};
use crate::model::{Check, Hook, Limits, go_duration};

/// Which management cluster a run makes for itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// A kind cluster.
    #[default]
    Kind,
    /// One container, of a k3s image by default.
    Container,
    /// Plain processes, with the providers' own manager binaries.
    Local,
}

/// What issues the certificates of the providers' webhooks.
#[derive(Clone, Debug, Default)]
pub enum CertManager {
    /// The release that clusterctl installs.
    #[default]
    Usual,
    /// The manifest at this URL or path.
    From(String),
    /// The harness itself.
    BuiltIn,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub management: Backend,
    pub management_image: Option<String>,
    pub cert_manager: CertManager,
    /// By provider label.
    pub binaries: BTreeMap<String, PathBuf>,
    pub flavor: Option<String>,
    pub hooks: Vec<(Hook, String)>,
    pub waived: BTreeSet<Check>,
    pub limits: Limits,
    pub stall: Option<Duration>,
    pub credential_variables: Vec<String>,
    pub tunnel_image: Option<String>,
    pub parallel: bool,
    pub scenarios: BTreeMap<String, ScenarioSettings>,
    pub matrix: Matrix,
}

impl Settings {
    /// A scenario's name, without its cell of the matrix.
    pub fn base<'a>(&self, scenario: &'a str) -> &'a str {
        self.matrix.split(scenario).map_or(scenario, |(base, _)| base)
    }

    /// The most specific entry: that of `lifecycle/k3s/v1.31.4-v1.32.4`, of `lifecycle/k3s`, or of `lifecycle`.
    pub fn of(&self, scenario: &str) -> Option<&ScenarioSettings> {
        let mut names = std::iter::successors(Some(scenario), |name| Some(name.rsplit_once('/')?.0));
        names.find_map(|name| self.scenarios.get(name))
    }
}

#[derive(Clone, Debug, Default)]
pub struct ScenarioSettings {
    pub line: u64,
    pub flavor: Option<String>,
    pub control_plane_machines: Option<usize>,
    pub scale_to: Option<usize>,
    pub worker_machines: Option<usize>,
    pub waived: BTreeSet<Check>,
    pub variables: BTreeMap<String, String>,
}

impl Reader<'_> {
    pub(super) fn settings(&mut self, file: &file::Settings, labels: &[&str]) -> Settings {
        let backends = [("kind", Backend::Kind), ("container", Backend::Container), ("local", Backend::Local)];
        let mut settings = Settings {
            management: file
                .management
                .as_ref()
                .and_then(|text| self.choice(text, "management", &backends))
                .unwrap_or_default(),
            management_image: self.optional(&file.management_image),
            cert_manager: self
                .within(Scope::Install, |reader| reader.cert_manager(file.cert_manager.as_ref()?))
                .unwrap_or_default(),
            flavor: self.optional(&file.flavor),
            waived: self.checks(&file.skip_checks),
            credential_variables: file
                .credential_variables
                .iter()
                .flatten()
                .filter_map(|name| self.text(name))
                .collect(),
            tunnel_image: self.optional(&file.tunnel_image),
            parallel: file.parallel.unwrap_or(false),
            matrix: file.matrix.as_ref().map(|matrix| self.matrix(matrix)).unwrap_or_default(),
            ..Settings::default()
        };
        for (label, text) in file.binaries.iter().flatten() {
            if !labels.contains(&label.as_str()) {
                self.complain(
                    text,
                    format!("there is no provider {label} for this binary; there are {}", labels.join(", ")),
                );
            }
            let scope = if settings.management == Backend::Local { Scope::Install } else { Scope::Unused };
            let path = self.within(scope, |reader| reader.text(text).map(|path| reader.path(text, &path)));
            settings.binaries.extend(path.map(|path| (label.clone(), path)));
        }
        for (name, command) in file.hooks.iter().flatten() {
            // The shell expands a command's variables, when those of the cluster are known too.
            match choose(name, "the hook", &Hook::NAMES) {
                Ok(hook) => settings.hooks.push((hook, command.value.clone().unwrap_or_default())),
                Err(problem) => self.complain(command, problem),
            }
        }
        self.limits(&file.limits, &mut settings);
        for (name, scenario) in file.scenarios.iter().flatten() {
            settings.scenarios.insert(name.clone(), self.scenario(scenario));
        }
        settings
    }

    fn cert_manager(&mut self, text: &Text) -> Option<CertManager> {
        let value = self.text(text)?;
        Some(match value.as_str() {
            "built-in" => CertManager::BuiltIn,
            url if url.contains("://") => CertManager::From(value),
            path => CertManager::From(self.path(text, path).display().to_string()),
        })
    }

    fn checks(&mut self, names: &List<Text>) -> BTreeSet<Check> {
        names.iter().flatten().filter_map(|name| self.parsed(name, str::parse)).collect()
    }

    fn limits(&mut self, limits: &Map<Text>, settings: &mut Settings) {
        type Set = fn(&mut Settings, Duration);
        let setters: [(&str, Set); 5] = [
            ("grace", |settings, value| settings.limits.grace = value),
            ("statusLag", |settings, value| settings.limits.status_lag = value),
            ("memberLag", |settings, value| settings.limits.member_lag = value),
            ("apiOutage", |settings, value| settings.limits.api_outage = value),
            ("stall", |settings, value| settings.stall = Some(value)),
        ];
        for (name, text) in limits.iter().flatten() {
            match (choose(name, "the limit", &setters), self.parsed(text, go_duration)) {
                (Ok(set), Some(value)) => set(settings, value),
                (Ok(_), None) => {}
                (Err(problem), _) => self.complain(text, problem),
            }
        }
    }

    fn scenario(&mut self, scenario: &Spanned<file::Scenario>) -> ScenarioSettings {
        let file = &scenario.value;
        let mut count = |text: &Option<Text>, field: &str, least: usize| {
            self.parsed(text.as_ref()?, |value| {
                let count = value.parse().ok().filter(|count| *count >= least);
                count.ok_or_else(|| format!("{field} is {value:?}; it must be a whole number, at least {least}"))
            })
        };
        ScenarioSettings {
            line: scenario.defined.line(),
            control_plane_machines: count(&file.control_plane_machines, "controlPlaneMachines", 1),
            scale_to: count(&file.scale_to, "scaleTo", 1),
            worker_machines: count(&file.worker_machines, "workerMachines", 0),
            flavor: self.optional(&file.flavor),
            waived: self.checks(&file.skip_checks),
            variables: self.variables(&file.variables),
        }
    }

    /// One that refers to an unset environment variable stays unset, so that a template which needs it says so.
    pub(super) fn variables(&mut self, variables: &Map<Text>) -> BTreeMap<String, String> {
        self.within(Scope::Unused, |reader| {
            let from_file = variables
                .iter()
                .flatten()
                .filter(|(name, _)| reader.environment.get(name).is_none())
                .collect::<Vec<_>>();
            from_file.into_iter().filter_map(|(name, text)| Some((name.clone(), reader.text(text)?))).collect()
        })
    }

    /// Where a placeholder's file is. The Go framework starts from the test's own folder, which is usually the
    /// working directory or the one above the config.
    pub(super) fn placeholder_file(&mut self, line: u64, base: Option<&Path>, path: &str) -> PathBuf {
        let usual = [self.folder().join(".."), PathBuf::new(), self.folder().to_owned()];
        let candidates: Vec<_> =
            base.map_or(usual.to_vec(), |base| vec![base.to_owned()]).iter().map(|base| base.join(path)).collect();
        candidates.iter().find(|candidate| candidate.is_file()).cloned().unwrap_or_else(|| {
            let problem = format!(
                "{}: it does not exist; capiHarness.baseDir sets where such paths start",
                candidates[0].display()
            );
            self.within(Scope::Unused, |reader| reader.complain_at(line, problem));
            candidates[0].clone()
        })
    }
}
