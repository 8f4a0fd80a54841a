//! The e2e config, variables and cluster templates, in the formats of the Go framework and clusterctl.

mod deadlines;
mod e2e;
mod substitution;
mod template;
mod variables;
pub(crate) mod yaml;

pub use deadlines::Deadlines;
pub(crate) use e2e::{Backend, CertManager, Image, Marker, Provider, Release, ScenarioSettings, Scope, SourceType};
pub use e2e::{Config, ConfigError, Problem};
pub use template::{Template, TemplateError};
pub(crate) use template::{Templates, TextSource};
pub use variables::Variables;
