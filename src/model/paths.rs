//! Where a group keeps the fields that scenarios set. Paths are under `spec`.

use serde_json::Value;

use super::{Group, GroupKey};

/// The three layouts of a group's spec. A version's name does not tell which one it has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// From before machine templates had a field of their own.
    Alpha,
    Beta1,
    Beta2,
}

impl Group {
    fn layout(&self) -> Layout {
        match &self.template {
            Some(("infrastructureTemplate", _)) => Layout::Alpha,
            Some((_, reference)) if reference.api_group.is_some() => Layout::Beta2,
            _ => Layout::Beta1,
        }
    }

    fn is_workers(&self) -> bool {
        self.key != GroupKey::ControlPlane
    }

    pub(crate) fn rollout_after_path(&self) -> Option<&'static str> {
        (self.is_workers() || self.kind().forces_rollouts).then_some(match self.layout() {
            Layout::Alpha => "upgradeAfter",
            Layout::Beta1 => "rolloutAfter",
            Layout::Beta2 => "rollout/after",
        })
    }

    pub(crate) fn machine_labels_path(&self) -> &'static str {
        if self.is_workers() { "template/metadata/labels" } else { "machineTemplate/metadata/labels" }
    }

    pub(crate) fn relabels_in_place(&self) -> bool {
        self.is_workers() || self.kind().relabels_in_place
    }

    /// The path and the value that set its Machines' drain timeout.
    pub(crate) fn drain_timeout(&self, seconds: u64) -> Option<(&'static str, Value)> {
        let duration = Value::from(format!("{seconds}s"));
        (self.is_workers() || self.kind().times_drains).then(|| match (self.is_workers(), self.layout()) {
            (true, Layout::Beta2) => ("template/spec/deletion/nodeDrainTimeoutSeconds", seconds.into()),
            (true, _) => ("template/spec/nodeDrainTimeout", duration),
            (false, Layout::Beta2) => ("machineTemplate/spec/deletion/nodeDrainTimeoutSeconds", seconds.into()),
            (false, Layout::Beta1) => ("machineTemplate/nodeDrainTimeout", duration),
            (false, Layout::Alpha) => ("nodeDrainTimeout", duration),
        })
    }

    /// Of a MachineDeployment.
    pub(crate) fn strategy_path(&self) -> &'static str {
        if self.layout() == Layout::Beta2 { "rollout/strategy" } else { "strategy" }
    }
}
