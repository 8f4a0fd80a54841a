//! One view of a cluster, whatever its API version or control-plane kind, and the words in which
//! runs are recorded and judged. Nothing here does I/O.

mod drain;
mod event;
mod fields;
mod group;
mod head;
mod hook;
pub(crate) mod json;
pub(crate) mod kinds;
mod limits;
mod machine;
mod object;
mod paths;
mod record;
mod redact;
mod snapshot;
mod text;
mod verdict;
mod version;
mod workload;

pub(crate) use drain::DrainRule;
pub use event::Event;
pub(crate) use event::Events;
pub(crate) use group::{Budget, GroupKey, Topology};
pub use group::{Cluster, Group};
pub(crate) use head::Reference;
pub use head::{Condition, Head, ObjectId};
pub use hook::Hook;
pub use limits::Limits;
pub(crate) use limits::go_duration;
pub use machine::Machine;
pub(crate) use object::{Object, Warning, Wire};
pub(crate) use record::{ApiSample, Change, Expectation, FORMAT, Header, Note, ProbeState, Record, Side, Source};
pub use record::{EtcdMember, EtcdReading};
pub(crate) use redact::Redactor;
pub(crate) use snapshot::Delivery;
pub use snapshot::Snapshot;
pub(crate) use text::{counted, file_name, one_line, with_causes};
pub use verdict::{Check, CheckResult, Finding, Interval, Judgement, Mismatch, Status, UnknownCheck};
pub use version::{Version, VersionError};
pub(crate) use workload::{DisruptionBudget, Rollout};
pub use workload::{Node, Pod};

/// The label that ties an object to its Cluster.
pub(crate) const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";

/// Begins the name of each probe's namespace.
pub(crate) const PROBE_NAMESPACES: &str = "capi-probe-";
/// On everything that a run creates, with the run's id.
pub(crate) const RUN_LABEL: &str = "capi-harness/run";
