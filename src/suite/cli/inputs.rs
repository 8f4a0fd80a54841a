//! `render` and `check`: what a run would make of a template or a config.

use std::path::Path;

use super::{print, print_exactly};
use crate::{
    Config, Template, Variables,
    config::yaml,
    model::{Redactor, counted},
    report::Outcome,
    suite::Stop,
};

pub fn render(path: &Path, config: Option<&Path>, redactor: &Redactor) -> Result<Outcome, Stop> {
    let environment = Variables::from_environment();
    let mut config =
        config.map(|config| Config::load(config, &environment)).transpose().map_err(Stop::input)?.unwrap_or_default();
    config.find_credentials(&environment, redactor);
    if let Some(cni) = environment.non_empty("CNI") {
        config.templates.placeholders.entry("CNI_RESOURCES".into()).or_insert(cni.into());
    }
    let template = Template::from_file(path).and_then(|template| config.templates.fill(template));
    let objects =
        template.and_then(|template| template.render(&config.variables("", &environment))).map_err(Stop::input)?;
    print_exactly(std::io::stdout(), &yaml::print(&objects)).map(|()| Outcome::Passed)
}

pub fn check(path: &Path, redactor: &Redactor) -> Result<Outcome, Stop> {
    let environment = Variables::from_environment();
    let problems = match Config::load(path, &environment) {
        Ok(config) => {
            config.find_credentials(&environment, redactor);
            config.chosen_versions().try_for_each(|(label, version)| print(&format!("provider {label} {version}")))?;
            config.all_problems()
        }
        Err(error) => vec![error.to_string()],
    };
    problems.iter().try_for_each(|problem| print(&redactor.shown(problem)))?;
    print(&format!(
        "{}: {}",
        path.display(),
        if problems.is_empty() { "no problems".into() } else { counted(problems.len(), "problem") }
    ))?;
    Ok(if problems.is_empty() { Outcome::Passed } else { Outcome::BadInput })
}
