//! The moments at which a provider's own code can run.

use std::fmt;

/// A moment in a cluster's life at which a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hook {
    /// The template is rendered and checked, and nothing is created yet.
    BeforeApply,
    /// The workload API answers for the first time. Install a CNI or a cloud controller here.
    ApiAnswers,
    /// The cluster is about to be deleted, after a failure too.
    BeforeDelete,
    /// Nothing of the cluster is left.
    AfterDelete,
}

impl Hook {
    pub(crate) const NAMES: [(&str, Self); 4] = [
        ("beforeApply", Self::BeforeApply),
        ("apiAnswers", Self::ApiAnswers),
        ("beforeDelete", Self::BeforeDelete),
        ("afterDelete", Self::AfterDelete),
    ];
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].0)
    }
}
