//! Settles what a run will do, and refuses bad input, before anything starts.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use super::{Home, Scenario, Stop, Suite, options::Options};
use crate::{
    Config, Deadlines, Variables,
    cluster::{Blueprint, Source, manifest::is_dns_label, random_suffix},
    config::{Backend, ScenarioSettings, Scope},
    management::{Components, RELEASE_CHANNELS, kubernetes_release},
    model::{Redactor, Version, with_causes},
};

/// Which management cluster a run uses.
#[derive(Clone, Debug)]
pub enum Place {
    #[cfg(feature = "sandbox")]
    Sandbox,
    Made(Backend),
    Existing(PathBuf),
}

pub struct Plan {
    pub suite: Suite,
    pub options: Options,
    pub place: Place,
    pub config: Config,
    environment: Variables,
    /// The version that each release channel in use stands for.
    channels: BTreeMap<String, String>,
    pub redactor: Redactor,
    pub run: String,
    /// The scenarios that their preflight skips, and why.
    pub skipped: BTreeMap<String, String>,
}

impl Plan {
    pub fn new(suite: Suite, options: Options, home: Home, redactor: Redactor) -> Result<Self, Stop> {
        let environment = Variables::from_environment();
        let (place, config) = match home {
            #[cfg(feature = "sandbox")]
            Home::Sandbox if options.kubeconfig.is_some() => {
                return Err(Stop::input("--kubeconfig needs --config, for its templates"));
            }
            #[cfg(feature = "sandbox")]
            Home::Sandbox => {
                (Place::Sandbox, crate::sandbox::config(options.flavor.as_deref(), options.fault).map_err(Stop::input)?)
            }
            #[cfg(feature = "sandbox")]
            Home::Config(_) if options.fault.is_some() => {
                return Err(Stop::input("--fault works only with the sandbox"));
            }
            Home::Config(path) => {
                let config = Config::load(path, &environment).map_err(Stop::input)?;
                (place(&options, &config, &environment)?, config)
            }
        };
        config.find_credentials(&environment, &redactor);
        let (run, channels, skipped) = (random_suffix(), BTreeMap::new(), BTreeMap::new());
        let mut plan = Self { suite, options, place, config, environment, channels, redactor, run, skipped };
        plan.expand_matrix()?;
        Ok(plan)
    }

    /// Puts a scenario's cells in its place. `--flavor` picks among the matrix's flavors.
    fn expand_matrix(&mut self) -> Result<(), Stop> {
        let matrix = &self.config.settings.matrix;
        let at = format!("{}:{}", self.config.path.display(), matrix.line);
        if let Some(name) = matrix.scenarios.iter().find(|name| self.suite.names().all(|other| other != *name)) {
            return Err(Stop::input(format!("{at}: there is no scenario {name:?} for the matrix")));
        }
        let is_picked = |flavor: &Option<String>| {
            flavor.is_none() || self.options.flavor.is_none() || *flavor == self.options.flavor
        };
        let cells: Vec<_> = matrix.cells.iter().filter(|cell| is_picked(&cell.flavor)).collect();
        if let Some(flavor) = self.options.flavor.as_ref().filter(|_| cells.is_empty() && !matrix.cells.is_empty()) {
            return Err(Stop::input(format!("{at}: the matrix has no flavor {flavor:?}")));
        }
        let expand = |scenario: &Scenario| match matrix.scenarios.contains(&scenario.name) {
            true => cells
                .iter()
                .map(|cell| Scenario { name: scenario.name.clone() + &cell.suffix, ..scenario.clone() })
                .collect(),
            false => vec![scenario.clone()],
        };
        self.suite.scenarios = self.suite.scenarios.iter().flat_map(expand).collect();
        Ok(())
    }

    /// How many of so many scenarios run side by side.
    pub fn jobs(&self, scenarios: usize) -> usize {
        let asked = self.options.jobs.map(usize::from).or(self.options.test.test_threads);
        asked.unwrap_or(if self.config.settings.parallel { scenarios } else { 1 }).clamp(1, scenarios.max(1))
    }

    pub fn is_simulated(&self) -> bool {
        !matches!(self.place, Place::Made(_) | Place::Existing(_))
    }

    pub fn variables(&self, scenario: &str) -> Variables {
        let unresolved = self.config.variables(scenario, &self.environment);
        let resolved = |(name, value)| {
            (name, self.channels.get(value).filter(|_| is_kubernetes_version(name)).map_or(value, String::as_str))
        };
        unresolved.iter().map(resolved).collect()
    }

    pub fn settings(&self, scenario: &str) -> ScenarioSettings {
        self.config.settings.of(scenario).cloned().unwrap_or_default()
    }

    pub fn flavor(&self, scenario: &str) -> String {
        let of_cell = self.config.settings.matrix.split(scenario).and_then(|(_, cell)| cell.flavor.clone());
        let flavor = of_cell.or(self.options.flavor.clone()).or(self.settings(scenario).flavor);
        flavor.or(self.config.settings.flavor.clone()).unwrap_or_default()
    }

    pub fn deadlines(&self, scenario: &str) -> Deadlines {
        self.config.deadlines(scenario)
    }

    /// Short enough to begin the names of a provider's machines, and unique to this run.
    pub fn name_for(&self, scenario: &str) -> String {
        let plain = self
            .config
            .settings
            .base(scenario)
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' });
        let stem: String = plain.skip_while(|c| !c.is_ascii_lowercase()).take(16).collect();
        format!("{}-{}", if stem.is_empty() { "e2e" } else { stem.trim_end_matches('-') }, self.run)
    }

    /// Returns the providers to install, or every problem at once.
    pub async fn check(&mut self, selected: &[Scenario]) -> Result<Vec<Components>, Stop> {
        let installs = matches!(self.place, Place::Made(_)) || self.options.install_providers;
        let applies = |scope| match scope {
            Scope::Every => true,
            Scope::Install => installs,
            Scope::Images => matches!(self.place, Place::Made(Backend::Kind | Backend::Container)),
            Scope::Unused => false,
        };
        let mut problems: Vec<_> =
            self.config.problems().iter().filter(|problem| applies(problem.scope)).map(ToString::to_string).collect();
        let can_load = problems.is_empty();
        problems.extend(self.run_problems(installs));
        self.resolve_release_channels(selected).await?;
        let mut missing = BTreeSet::new();
        let mut note = |error: crate::Error| match &error {
            crate::Error::Template(template) if let Some(names) = template.missing() => {
                missing.extend(names.iter().cloned())
            }
            other => problems.push(with_causes(other)),
        };
        for scenario in selected {
            match self.preflight(scenario) {
                Ok(()) => {}
                Err(crate::Error::Skipped(reason)) => drop(self.skipped.insert(scenario.name.clone(), reason)),
                Err(error) => note(error),
            }
        }
        let variables = self.variables("");
        let loads = self
            .config
            .providers
            .iter()
            .filter(|_| installs && can_load)
            .map(|provider| Components::load(provider, &variables, &self.redactor));
        let (mut providers, mut unreachable) = (Vec::new(), None);
        for loaded in futures::future::join_all(loads).await {
            match loaded {
                Ok(Ok(components)) => providers.push(components),
                Ok(Err(error)) => note(error.into()),
                Err(error) => unreachable = unreachable.or(Some(error)),
            }
        }
        if !missing.is_empty() {
            problems
                .push(format!("these variables are not set: {}", missing.into_iter().collect::<Vec<_>>().join(", ")));
        }
        problems.dedup();
        match unreachable {
            _ if !problems.is_empty() => Err(Stop::input(problems.join("\n"))),
            Some(error) => Err(Stop::environment(error)),
            None => Ok(providers),
        }
    }

    fn run_problems(&self, installs: bool) -> Vec<String> {
        let path = self.config.path.display();
        let is_known =
            |name: &str| self.suite.names().any(|other| other == name || self.config.settings.base(other) == name);
        // One config may serve several suites, so only a near miss of a name is taken for a mistake.
        let is_slip = |name: &str| !is_known(name) && is_known(&name.to_lowercase().replace('_', "-"));
        let slips = self.config.settings.scenarios.iter().filter(|(name, _)| is_slip(name));
        let mut problems: Vec<_> =
            slips.map(|(name, own)| format!("{path}:{}: there is no scenario {name:?}", own.line)).collect();
        if installs && self.config.providers.is_empty() && self.config.problems().is_empty() {
            problems
                .push(format!("{path} lists no providers to install; list them, or name a cluster with --kubeconfig"));
        }
        if let Some(namespace) = self.options.namespace.as_ref().filter(|namespace| !is_dns_label(namespace)) {
            problems.push(format!("{namespace:?} cannot name a namespace"));
        }
        problems
    }

    fn preflight(&self, scenario: &Scenario) -> crate::Result<()> {
        let Some(preflight) = scenario.preflight else { return Ok(()) };
        let (name, variables) = (self.name_for(&scenario.name), self.variables(&scenario.name));
        let mut blueprint = Blueprint {
            namespace: name.clone(),
            name,
            source: Source::Flavor(self.flavor(&scenario.name)),
            size: preflight(&self.settings(&scenario.name), &variables)?,
            templates: self.config.templates.clone(),
            variables,
            redactor: self.redactor.clone(),
        };
        blueprint.render().map(drop)
    }

    async fn resolve_release_channels(&mut self, selected: &[Scenario]) -> Result<(), Stop> {
        for scenario in selected.iter().map(|scenario| scenario.name.as_str()).chain([""]) {
            let variables = self.variables(scenario);
            for (_, label) in
                variables.iter().filter(|(name, value)| is_kubernetes_version(name) && Version::is_release_label(value))
            {
                let version = kubernetes_release(RELEASE_CHANNELS, label).await.map_err(Stop::environment)?;
                self.channels.insert(label.to_owned(), version.to_string());
            }
        }
        Ok(())
    }
}

fn is_kubernetes_version(variable: &str) -> bool {
    variable.starts_with("KUBERNETES_VERSION")
}

/// Never the sandbox by accident: a gate that passes on a stand-in is a wrong result.
pub fn home(suite: &Suite, options: &Options) -> Result<Home, Stop> {
    #[cfg(feature = "sandbox")]
    if options.sandbox {
        return Ok(Home::Sandbox);
    }
    let named = options.config.clone().or(Variables::from_environment().non_empty("E2E_CONF_FILE").map(PathBuf::from));
    named
        .map(Home::Config)
        .or(suite.home.clone())
        .ok_or_else(|| Stop::input("say where to run, with --config FILE or --sandbox"))
}

fn place(options: &Options, config: &Config, environment: &Variables) -> Result<Place, Stop> {
    let wants_existing = environment
        .non_empty("USE_EXISTING_CLUSTER")
        .is_some_and(|value| !["false", "0"].contains(&&*value.to_lowercase()));
    match (&options.kubeconfig, options.management.unwrap_or(config.settings.management)) {
        (Some(kubeconfig), _) if !kubeconfig.is_file() => {
            Err(Stop::input(format!("the kubeconfig {} is not a file", kubeconfig.display())))
        }
        (Some(kubeconfig), _) => Ok(Place::Existing(kubeconfig.clone())),
        (None, _) if wants_existing => Err(Stop::input(
            "USE_EXISTING_CLUSTER is set; name that cluster with --kubeconfig or CAPI_HARNESS_KUBECONFIG, since the ambient one is never used",
        )),
        (None, backend) => Ok(Place::Made(backend)),
    }
}
