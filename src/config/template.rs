//! Cluster templates: from text and variables to objects.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{Variables, substitution::Parsed, yaml};
use crate::model::Redactor;

/// The harness sets these, and they appear in names, so they are never secret.
const STANDARD: [&str; 5] =
    ["CLUSTER_NAME", "NAMESPACE", "KUBERNETES_VERSION", "CONTROL_PLANE_MACHINE_COUNT", "WORKER_MACHINE_COUNT"];

/// Why a template could not be rendered.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct TemplateError {
    origin: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("cannot be read: {0}")]
    Read(#[from] io::Error),
    #[error("these variables are not set: {}", .0.iter().cloned().collect::<Vec<_>>().join(", "))]
    Missing(BTreeSet<String>),
    #[error("{0}")]
    Malformed(String),
}

impl TemplateError {
    pub(crate) fn malformed(origin: &str, problem: impl ToString) -> Self {
        Self { origin: origin.to_owned(), problem: Problem::Malformed(problem.to_string()) }
    }

    pub(crate) fn missing(&self) -> Option<&BTreeSet<String>> {
        if let Problem::Missing(names) = &self.problem { Some(names) } else { None }
    }
}

/// Kubernetes objects in YAML, with `${VARIABLES}` as clusterctl knows them.
///
/// ```
/// use capi_harness::{Template, Variables};
///
/// let template = Template::from_text("inline", "{apiVersion: v1, kind: ConfigMap, metadata: {name: '${NAME:=a}'}}");
/// assert_eq!(template.render(&Variables::default())?[0]["metadata"]["name"], "a");
/// # Ok::<_, capi_harness::TemplateError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Template {
    origin: String,
    text: Cow<'static, str>,
}

impl Template {
    /// Reads a template's file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, TemplateError> {
        let origin = path.as_ref().display().to_string();
        match yaml::read(path.as_ref()) {
            Ok(text) => Ok(Self::from_text(origin, text)),
            Err(error) => Err(TemplateError { origin, problem: error.into() }),
        }
    }

    /// A template from text. Errors call it `origin`.
    pub fn from_text(origin: impl Into<String>, text: impl Into<Cow<'static, str>>) -> Self {
        Self { origin: origin.into(), text: text.into() }
    }

    /// Puts a file's text where the template has `${name}`, as the Go framework does for `${CNI_RESOURCES}`.
    ///
    /// `data: ${name}` becomes a ConfigMap's data with the one key `resources`. Anywhere else, the text is
    /// indented like the line that it lands on. The file is read only if the template asks for it.
    pub fn with_file(mut self, name: &str, path: impl AsRef<Path>) -> Result<Self, TemplateError> {
        let placeholder = format!("${{{name}}}");
        if !self.text.contains(&placeholder) {
            return Ok(self);
        }
        let file = Self::from_file(&path)
            .map_err(|error| TemplateError::malformed(&self.origin, format!("{placeholder}: {error}")))?;
        let indented = |indent: &str| file.text.trim_end_matches('\n').replace('\n', &format!("\n{indent}"));
        let lines = self.text.split_inclusive('\n').map(|line| {
            let indent = &line[..line.len() - line.trim_start_matches(' ').len()];
            match line.trim_start().strip_prefix("data: ") {
                _ if !line.contains(&placeholder) || line.trim_start().starts_with('#') => {
                    line.replace(&placeholder, "")
                }
                Some(rest) if rest.starts_with(&placeholder) => {
                    let inner = format!("{indent}    ");
                    format!("{indent}data:\n{indent}  resources: |\n{inner}{}\n", indented(&inner))
                }
                _ => line.replace(&placeholder, &indented(indent)),
            }
        });
        self.text = lines.collect::<String>().into();
        Ok(self)
    }

    /// The template's objects.
    ///
    /// # Errors
    /// Names every missing variable at once, or the first malformed substitution, document or object.
    pub fn render(&self, variables: &Variables) -> Result<Vec<Value>, TemplateError> {
        let parsed = self.parse()?;
        let missing = parsed.missing(variables);
        if !missing.is_empty() {
            return Err(TemplateError { origin: self.origin.clone(), problem: Problem::Missing(missing) });
        }
        let malformed = |problem: String| TemplateError::malformed(&self.origin, problem);
        let text =
            parsed.evaluate(variables).ok_or_else(|| malformed("it grows past 64 MiB with its variables".into()))?;
        let objects: Vec<Value> = yaml::documents(&text).map_err(|error| malformed(error.to_string()))?;
        for (index, object) in objects.iter().enumerate() {
            if let Some(field) = ["apiVersion", "kind"].into_iter().find(|field| !object[*field].is_string()) {
                return Err(malformed(format!("object {} has no {field}", index + 1)));
            }
        }
        Ok(objects)
    }

    pub(crate) fn origin(&self) -> &str {
        &self.origin
    }

    /// Whether its substitutions are well formed.
    pub(crate) fn check_syntax(&self) -> Result<(), TemplateError> {
        self.parse().map(drop)
    }

    /// Teaches the redactor the Secrets, and each variable that is named like a credential or went into one.
    pub(crate) fn find_credentials(&self, variables: &Variables, objects: &[Value], redactor: &Redactor) {
        objects.iter().for_each(|object| redactor.learn_object(object));
        let secrets = objects.iter().filter(|object| object["kind"] == "Secret");
        let data = secrets.flat_map(|secret| [&secret["data"], &secret["stringData"]]).filter_map(Value::as_object);
        let texts: Vec<&str> = data.flat_map(|data| data.values()).filter_map(Value::as_str).collect();
        let Ok(parsed) = self.parse() else { return };
        let is_public =
            |value: &str| STANDARD.iter().filter_map(|name| variables.get(name)).any(|public| public.contains(value));
        for (name, value) in parsed.names().filter_map(|name| Some((name, variables.get(name)?))) {
            let is_in_secret = texts.iter().any(|text| text.contains(value.trim()));
            if Redactor::names_credential(name) || (is_in_secret && !is_public(value)) {
                redactor.learn(value);
            }
        }
    }

    fn parse(&self) -> Result<Parsed, TemplateError> {
        Parsed::parse(&self.text).map_err(|error| TemplateError::malformed(&self.origin, error))
    }
}

#[derive(Clone, Debug)]
pub enum TextSource {
    File(PathBuf),
    #[cfg(feature = "sandbox")]
    Embedded(&'static str),
}

/// An infrastructure provider's files, by the names that clusterctl looks for.
#[derive(Clone, Debug, Default)]
pub struct Templates {
    pub files: BTreeMap<String, TextSource>,
    /// The file that each placeholder stands for.
    pub placeholders: BTreeMap<String, PathBuf>,
}

impl Templates {
    /// Adds the YAML files of a folder, where their names are not taken.
    pub fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        for entry in folder.read_dir()? {
            let entry = entry?;
            self.files
                .entry(entry.file_name().to_string_lossy().into_owned())
                .or_insert(TextSource::File(entry.path()));
        }
        Ok(())
    }

    /// The empty name is the default flavor.
    pub fn flavor(&self, flavor: &str) -> Result<Template, TemplateError> {
        let name = if flavor.is_empty() {
            "cluster-template.yaml".to_owned()
        } else {
            format!("cluster-template-{flavor}.yaml")
        };
        self.load(&name).unwrap_or_else(|| {
            let known =
                self.files.keys().filter_map(|name| name.strip_prefix("cluster-template-")?.strip_suffix(".yaml"));
            let known = known.collect::<Vec<_>>().join(", ");
            let problem = format!(
                "there is no {name}; the other flavors are: {}",
                if known.is_empty() { "none" } else { &known }
            );
            Err(TemplateError::malformed(&format!("flavor {flavor:?}"), problem))
        })
    }

    pub fn class(&self, class: &str) -> Result<Option<Template>, TemplateError> {
        self.load(&format!("clusterclass-{class}.yaml")).transpose()
    }

    pub fn fill(&self, template: Template) -> Result<Template, TemplateError> {
        self.placeholders.iter().try_fold(template, |template, (name, path)| template.with_file(name, path))
    }

    fn load(&self, name: &str) -> Option<Result<Template, TemplateError>> {
        Some(match self.files.get(name)? {
            TextSource::File(path) => Template::from_file(path),
            #[cfg(feature = "sandbox")]
            TextSource::Embedded(text) => Ok(Template::from_text(name, *text)),
        })
    }
}
