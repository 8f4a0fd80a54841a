//! The ways in which the sandbox's provider can misbehave. The first 18 are modelled on bugs that users have
//! reported, and the rest break the promises of the other scenarios.

use std::fmt;

use clap::ValueEnum;

/// A way for the sandbox's provider to misbehave. Most show during a control-plane upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Fault {
    /// A Machine never gets a NodeRef
    NeverJoins,
    /// A Machine gets a terminal failure
    MachineFails,
    /// The status says ready while no Machine has a Node
    ReadyEarly,
    /// A Machine has the new version in its spec and runs the old one
    StaleKubelet,
    /// A Node outlives its Machine
    LeftoverNode,
    /// Machine and Node are gone, and etcd still lists the member
    LeftoverMember,
    /// A second voter goes before the first replacement votes
    QuorumLoss,
    /// There are more Machines than the strategy allows
    OverSurge,
    /// The etcd member is removed first, so the drain never ends
    MemberBeforeDrain,
    /// A Node goes uncordoned, with pods on it
    SkipDrain,
    /// Old and new Machines are ready, and nothing moves
    StalledRollout,
    /// Each replacement is itself replaced
    EndlessRollout,
    /// The patch is accepted, and then undone
    VersionReverted,
    /// kube-proxy's new pods never become ready
    KubeProxyStuck,
    /// CoreDNS's new pods cannot pull, and old ones stay available
    CorednsMasked,
    /// The Machines are upgraded, and etcd is not
    EtcdStale,
    /// The endpoint keeps sending to removed servers
    BalancerLag,
    /// A hook on a Machine holds up the cluster's deletion
    DeleteHangs,
    /// New workers run the old kubelet
    StaleWorkers,
    /// A forced rollout replaces nothing
    RolloutIgnored,
    /// A change of labels replaces the Machines
    RollsOnLabels,
    /// An unhealthy Machine stays
    NeverRemediates,
    /// Machines are remediated past the health check's limit
    LimitIgnored,
    /// A drain deletes pods that a disruption budget protects
    BudgetIgnored,
    /// A drain goes on past its timeout
    TimeoutIgnored,
    /// A rollout never recovers from a server's short absence
    FragileRollout,
    /// A ClusterResourceSet reaches clusters that it does not select
    SetSpills,
    /// A ClusterResourceSet's update reaches no cluster
    SetStale,
    /// Deleting a ClusterResourceSet deletes what it applied
    SetCascades,
    /// Owner references and finalizers are not put back
    NeverRepairs,
    /// The Cluster is written to again and again
    Churn,
    /// A paused cluster is reconciled all the same
    PauseIgnored,
}

impl Fault {
    /// The flavor that it needs, if only one can show it.
    pub(super) fn flavor(self) -> Option<&'static str> {
        match self {
            // Failures are terminal only under the v1beta1 contract.
            Self::MachineFails => Some("k3s"),
            // Only kubeadm has a DaemonSet, and a field that says which etcd to expect.
            Self::KubeProxyStuck | Self::EtcdStale => Some("kubeadm"),
            _ => None,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no fault is hidden").get_name())
    }
}
