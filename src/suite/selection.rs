//! Which scenarios a run takes: by libtest's filters, and then by its shard.

use libtest_mimic::Trial;

use super::{Scenario, Stop, Suite, options::Options};
use crate::report::Requirement;

pub struct Selection {
    /// The names of those that the filters select, over all shards.
    pub planned: Vec<String>,
    pub own: Vec<Scenario>,
    /// What libtest is shown: the whole suite, less the other shards' scenarios.
    pub shown: Vec<Scenario>,
}

impl Selection {
    pub fn new(suite: &Suite, options: &Options) -> Self {
        let mut selection = Self { planned: Vec::new(), own: Vec::new(), shown: Vec::new() };
        for scenario in &suite.scenarios {
            let trial = scenario.placeholder();
            if !options.test.is_filtered_out(&trial) && !options.test.is_ignored(&trial) {
                selection.planned.push(scenario.name.clone());
                if options.shard.is_some_and(|shard| !shard.takes(selection.planned.len() - 1)) {
                    continue;
                }
                selection.own.push(scenario.clone());
            }
            selection.shown.push(scenario.clone());
        }
        selection
    }

    /// Lets libtest list the scenarios, or say that it runs none.
    pub fn show(&self, options: &Options) {
        let _ = libtest_mimic::run(&options.test, self.shown.iter().map(Scenario::placeholder).collect());
    }
}

impl Scenario {
    fn placeholder(&self) -> Trial {
        Trial::test(&self.name, || Err("this is only listed".into())).with_ignored_flag(self.is_ignored)
    }
}

impl Suite {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.scenarios.iter().map(|scenario| scenario.name.as_str())
    }

    pub(super) fn requirements(&self, names: &[String]) -> Result<Vec<Requirement>, Stop> {
        let named = |name: &String| match Requirement::named(name, self.names()) {
            none if none.is_empty() => {
                Err(Stop::input(format!("--require {name}: no scenario or check has this name")))
            }
            requirements => Ok(requirements),
        };
        names.iter().map(named).collect::<Result<Vec<_>, _>>().map(|all| all.concat())
    }

    /// Marks what [`Suite::only`] leaves out.
    pub(super) fn settle_defaults(&mut self) -> Result<(), Stop> {
        let Some(only) = self.only.take() else { return Ok(()) };
        self.scenarios.iter_mut().for_each(|scenario| scenario.is_ignored = !only.contains(&scenario.name));
        match only.iter().find(|name| self.names().all(|other| other != *name)) {
            Some(name) => Err(Stop::input(format!("`Suite::only` names {name:?}, and there is no such scenario"))),
            None => Ok(()),
        }
    }
}
