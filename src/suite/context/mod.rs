//! What a scenario is given.

use std::{ops::Deref, sync::Arc};

use parking_lot::Mutex;

use super::site;
use crate::management::Followed;

mod controllers;

use controllers::Controllers;

use super::{command_hook::CommandHook, execute::Stage};
use crate::{Cluster, Harness, config::ScenarioSettings, model::Events};

/// What a scenario is given: a [`Harness`] with a namespace of its own, and the config's templates and variables.
///
/// Whatever the scenario creates through it is deleted afterwards, after a failure, a panic or a signal too.
#[derive(Clone)]
pub struct Context {
    pub(super) harness: Harness,
    pub(super) settings: ScenarioSettings,
    controllers: Controllers,
}

impl Deref for Context {
    type Target = Harness;

    fn deref(&self) -> &Harness {
        &self.harness
    }
}

impl Stage {
    pub(super) fn harness(&self, scenario: &str, events: Events, clusters: Arc<Mutex<Vec<Cluster>>>) -> Harness {
        let (plan, settings) = (&self.plan, &self.plan.config.settings);
        let mut harness =
            Harness::new(self.management.client.clone()).deadlines(plan.deadlines(scenario)).limits(settings.limits);
        (harness.artifacts, harness.events) = (Some(self.artifacts.clone()), events);
        harness.infrastructure = Some(site::infrastructure(self));
        harness.name_prefix = plan.name_for(scenario);
        // Two scenarios' names may be alike as far as a name can hold them.
        let position = plan.suite.scenarios.iter().position(|other| other.name == scenario).unwrap_or(0);
        harness.namespace =
            plan.options.namespace.clone().unwrap_or_else(|| format!("{}-{position}", harness.name_prefix));
        harness.waived = plan
            .options
            .waivers
            .skip_check
            .iter()
            .chain(&settings.waived)
            .cloned()
            .chain(plan.settings(scenario).waived)
            .collect();
        (harness.variables, harness.flavor, harness.templates) =
            (plan.variables(scenario), plan.flavor(scenario), plan.config.templates.clone());
        (harness.hooks, harness.customs) = (plan.suite.hooks.clone(), plan.suite.customs.clone());
        (harness.redactor, harness.run, harness.clusters) = (plan.redactor.clone(), plan.run.clone(), Some(clusters));
        harness.crashes = (!matches!(self.management.logs, Followed::Not)).then(|| self.crashes.clone());
        harness.tunnel_image = settings.tunnel_image.clone().unwrap_or(harness.tunnel_image);
        for (hook, command) in &settings.hooks {
            let command = CommandHook {
                command: command.clone(),
                folder: plan.config.path.with_file_name("."),
                variables: harness.variables.clone(),
                management_kubeconfig: self.management.kubeconfig.clone(),
            };
            harness.hooks.add(*hook, move |context| command.clone().run(context));
        }
        harness
    }

    pub(super) fn context(&self, scenario: &str, harness: Harness) -> Context {
        Context { harness, settings: self.plan.settings(scenario), controllers: Controllers::of(self) }
    }
}
