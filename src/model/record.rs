//! What a trace is made of. `docs/traces.md` describes the format, which is a contract.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Check, Finding, GroupKey, Limits, Object, Version};

/// The version of the trace format that this build writes.
pub const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Management,
    Workload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

/// One line of a trace, less its time.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "records are passed on one at a time, and never stored")]
pub enum Record {
    Object {
        change: Change,
        object: Box<Object>,
        /// Found by a list rather than seen to happen, so its order among other changes is unknown.
        listed: bool,
    },
    Note(Note),
}

/// One watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Source {
    pub side: Side,
    pub kind: String,
    /// Verdicts wait for it. The others serve the diagnosis and the deletion check.
    pub essential: bool,
}

/// A line that is not an object.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Note {
    Header(Header),
    /// An operation begins.
    Step(String),
    /// An operation ends.
    StepEnded {
        name: String,
        failed: bool,
    },
    /// Until the next `Reached`, the scenario violates this check on purpose.
    Declared {
        check: Check,
        reason: String,
    },
    Probe {
        name: String,
        state: ProbeState,
    },
    /// Replaces what is expected of one group.
    Expect(Expectation),
    /// The cluster has reached its spec, and every operation under way is done.
    Reached,
    /// A check that a test asked for by name was met, on this evidence.
    Met {
        check: Check,
        evidence: String,
    },
    /// A wait ended unmet, or an invariant of the user's was violated.
    Failed(Finding),
    /// The harness is about to delete the Cluster.
    Deleting,
    /// A watch is not delivering: it is starting, or it broke for this reason.
    Blind {
        source: Source,
        reason: Option<String>,
    },
    /// A watch has listed its objects and is delivering.
    Listed(Source),
    /// Every watch starts again, to confirm what the old ones showed.
    FreshRead,
    /// The harness itself did not run for this many seconds.
    Paused(f64),
    Api(ApiSample),
    Etcd(EtcdReading),
    /// kube-proxy's version by a k3s node's metrics, `None` if it does not run there, or why they cannot be read.
    KubeProxy {
        node: String,
        reading: Result<Option<Version>, String>,
    },
    /// A provider's controller panicked or keeps crashing.
    ControllerCrash {
        controller: String,
        log: Vec<String>,
    },
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub format: u32,
    /// `namespace/name`.
    pub cluster: String,
    pub limits: Limits,
    pub waived: BTreeSet<Check>,
    /// Whether a crash of a provider's controller would be recorded.
    pub logs_followed: bool,
    /// The version that a watched upgrade must be seen to reach.
    pub until_version: Option<Version>,
}

/// What the harness asked of one group.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Expectation {
    pub group: GroupKey,
    /// The patched object's generation after the patch. That object is the Cluster, if it has a topology.
    pub generation: i64,
    pub version: Option<Version>,
    pub replicas: Option<usize>,
    pub template: Option<String>,
    pub coredns: Option<Version>,
    pub etcd: Option<Version>,
    /// The UIDs of Machines that must go.
    pub replaces: BTreeSet<String>,
}

impl Expectation {
    pub fn nothing_of(group: GroupKey) -> Self {
        let replaces = BTreeSet::new();
        Self {
            group,
            generation: 0,
            version: None,
            replicas: None,
            template: None,
            coredns: None,
            etcd: None,
            replaces,
        }
    }
}

/// Where a probe stands. Only changes are recorded.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ProbeState {
    /// It is set up, or works again.
    Up,
    /// An outage begins, with this error.
    Down(String),
    /// Its final check passed, on this evidence.
    Passed(String),
    Failed(String),
    /// It does not apply, for this reason.
    Skipped(String),
}

/// One request to the workload API through its endpoint.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ApiSample {
    Up {
        version: Option<Version>,
    },
    /// The sample stands for `seconds` of outage.
    Down {
        error: String,
        seconds: f64,
    },
}

/// What etcd says of itself.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum EtcdReading {
    /// Its members.
    Members(Vec<EtcdMember>),
    /// Why it could not be asked.
    Unreachable(String),
}

/// A member of etcd.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct EtcdMember {
    /// Its ID, in hexadecimal as etcd prints it.
    pub id: String,
    /// Its name, which is empty until it has started.
    pub name: String,
    /// Whether it is still without a vote.
    pub learner: bool,
    /// Its version, if it answered.
    pub version: Option<Version>,
    /// Why it is not healthy, or could not be asked.
    pub problem: Option<String>,
}

impl EtcdMember {
    /// Whether it runs on this Node. k3s adds eight hexadecimal digits to the Node's name.
    pub fn is_on(&self, node: &str) -> bool {
        let is_k3s_suffix = |suffix: &str| suffix.len() == 8 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.name
            .strip_prefix(node)
            .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_k3s_suffix))
    }

    pub(crate) fn object_id(&self) -> super::ObjectId {
        super::ObjectId::new("etcd member", if self.name.is_empty() { &self.id } else { &self.name })
    }
}
