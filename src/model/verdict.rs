//! The checks' names, and what they conclude.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{ObjectId, one_line};

macro_rules! checks {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// A check. Its name is stable, and is what `--skip-check` and reports use.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, DeserializeFromStr, SerializeDisplay)]
        #[non_exhaustive]
        pub enum Check {
            $($(#[$doc])* $variant,)*
            /// An invariant of your own, named `custom/NAME`.
            Custom(String),
            /// A workload that must survive an operation, named `probe/NAME`.
            Probe(String),
        }

        impl Check {
            /// Every built-in check.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl fmt::Display for Check {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant => f.pad($name),)*
                    Self::Custom(name) => f.pad(&format!("custom/{name}")),
                    Self::Probe(name) => f.pad(&format!("probe/{name}")),
                }
            }
        }
    };
}

checks! {
    /// The Cluster exists and its infrastructure is provisioned.
    Infrastructure = "infrastructure",
    /// The control plane has reached its spec.
    ControlPlane = "control-plane",
    /// Every MachineDeployment has reached its spec.
    Workers = "workers",
    /// Every kubelet and the API server run the version asked for.
    NodeVersion = "node-version",
    /// kube-proxy runs, at the right version.
    KubeProxy = "kube-proxy",
    /// CoreDNS runs, at the right version.
    CoreDns = "coredns",
    /// etcd is healthy, at the right version.
    Etcd = "etcd",
    /// The servers are spread over the control-plane failure domains.
    FailureDomains = "failure-domains",
    /// A watched upgrade was seen to finish.
    UpgradeSeen = "upgrade-seen",
    /// Nothing is left of a deleted cluster.
    Deletion = "deletion",
    /// No object reports a terminal failure.
    TerminalFailure = "terminal-failure",
    /// No provider's controller panics or keeps crashing.
    Controllers = "controllers",
    /// etcd keeps its quorum.
    EtcdQuorum = "etcd-quorum",
    /// etcd's members match the Machines.
    EtcdMembers = "etcd-members",
    /// Control-plane Machines leave one at a time.
    OneAtATime = "one-at-a-time",
    /// A rollout stays within its surge.
    Surge = "surge",
    /// A rollout stays within its unavailability budget.
    Unavailability = "unavailability",
    /// A Node is cordoned and drained before it goes.
    Drain = "drain",
    /// A Node does not outlive its Machine.
    NodeRemoval = "node-removal",
    /// Versions stay within Kubernetes' skew policy.
    VersionSkew = "version-skew",
    /// Status claims no more than Machines and Nodes bear out.
    StatusClaims = "status-claims",
    /// A patch is not undone.
    SpecKept = "spec-kept",
    /// A replacement is not itself replaced without cause.
    ReplacementKept = "replacement-kept",
    /// The workload API stays available.
    ApiAvailability = "api-availability",
}

/// A name that no check has.
#[derive(Clone, Debug, thiserror::Error)]
#[error("there is no check {0:?}; the checks are {names}, custom/NAME and probe/NAME", names = check_names())]
pub struct UnknownCheck(String);

fn check_names() -> String {
    Check::ALL.iter().map(Check::to_string).collect::<Vec<_>>().join(", ")
}

impl FromStr for Check {
    type Err = UnknownCheck;

    fn from_str(name: &str) -> Result<Self, UnknownCheck> {
        let custom = name.strip_prefix("custom/").map(|name| Self::Custom(name.to_owned()));
        let built_in = || Self::ALL.iter().find(|check| check.to_string() == name).cloned();
        let probe = || name.strip_prefix("probe/").map(|name| Self::Probe(name.to_owned()));
        custom.or_else(probe).or_else(built_in).ok_or_else(|| UnknownCheck(name.to_owned()))
    }
}

impl Check {
    pub(crate) fn finding(&self, mismatch: Mismatch) -> Finding {
        let Mismatch { object, expected, seen } = mismatch;
        Finding { check: self.clone(), object, expected, seen }
    }
}

/// How an object differs from what was expected of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mismatch {
    pub(crate) object: ObjectId,
    expected: String,
    seen: String,
}

impl Mismatch {
    /// Reads as "`object`: expected `expected`, saw `seen`".
    pub fn new(object: &ObjectId, expected: impl fmt::Display, seen: impl fmt::Display) -> Self {
        Self { object: object.clone(), expected: one_line(&expected.to_string()), seen: one_line(&seen.to_string()) }
    }

    pub(crate) fn because(self, cause: impl fmt::Display) -> Self {
        Self::new(&self.object, &self.expected, format!("{} ({cause})", self.seen))
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: expected {}, saw {}", self.object, self.expected, self.seen)
    }
}

/// Why a check is not met.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The check.
    pub check: Check,
    /// The object at fault.
    pub object: ObjectId,
    /// What was expected of it.
    pub expected: String,
    /// What was last seen.
    pub seen: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.check, self.without_check())
    }
}

impl Finding {
    pub(crate) fn without_check(&self) -> String {
        Mismatch::new(&self.object, &self.expected, &self.seen).to_string()
    }
}

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It was met, or never violated.
    Passed,
    /// It was violated.
    Violated,
    /// It was still pending at the end.
    Unmet,
    /// Its evidence could not be had, which fails the run.
    NotObservable,
    /// The user waived it.
    Waived,
    /// The scenario declared that it violates this on purpose.
    Declared,
    /// It does not apply to this cluster.
    Skipped,
    /// The run ended before it applied, or the recording lacks its sort of evidence.
    NotJudged,
}

impl Status {
    /// Whether it fails the run.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Violated | Self::Unmet | Self::NotObservable)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::Violated => "VIOLATED",
            Self::Unmet => "UNMET",
            Self::NotObservable => "NOT OBSERVABLE",
            Self::Waived => "waived",
            Self::Declared => "declared",
            Self::Skipped => "skipped",
            Self::NotJudged => "not judged",
        })
    }
}

/// One row of a judgement.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct CheckResult {
    /// The check.
    pub check: Check,
    /// How it ended.
    pub status: Status,
    /// The evidence, or the finding.
    pub detail: String,
}

/// A stretch of a trace: a gap in watching, or an outage.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Interval {
    /// When it began, in seconds since the trace's start.
    pub start: f64,
    /// How long it lasted.
    pub seconds: f64,
    /// What happened.
    pub reason: String,
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} s from {:.1} s: {}", self.seconds, self.start, one_line(&self.reason))
    }
}

/// The verdict on one cluster.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Judgement {
    /// `namespace/name`.
    pub cluster: String,
    /// Every check that applied or was waived.
    pub checks: Vec<CheckResult>,
    /// Why it failed, likeliest cause first. Empty if it passed.
    pub diagnosis: Vec<String>,
    /// Every gap in watching.
    pub gaps: Vec<Interval>,
    /// Every outage of the workload API.
    pub outages: Vec<Interval>,
    /// Every outage that a probe saw, by the probe's name.
    #[serde(rename = "probeOutages")]
    pub probe_outages: BTreeMap<String, Vec<Interval>>,
    /// What a reader should know of the evidence.
    pub remarks: Vec<String>,
}

impl Judgement {
    /// The checks that fail it.
    pub fn failures(&self) -> impl Iterator<Item = &CheckResult> {
        self.checks.iter().filter(|result| result.status.is_failure())
    }

    /// Whether no check fails it.
    pub fn passed(&self) -> bool {
        self.failures().next().is_none()
    }
}
