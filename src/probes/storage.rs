//! Data on volumes.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::manifests::{IDLE, NAME, SELECTOR, Stored, container, object, pod, skip, workload};
use crate::{
    Probe, Toolbox,
    cluster::{random_suffix, toolbox::local_hosts},
    model::{counted, json::text},
};

/// `probe/stateful-set`: each pod of a StatefulSet finds its own data again.
pub fn stateful_set() -> Box<dyn Probe> {
    Data::boxed(Shape::StatefulSet)
}

/// `probe/persistent-volume`: a claim stays bound to its volume, and a new pod finds the data on it.
pub fn persistent_volume() -> Box<dyn Probe> {
    Data::boxed(Shape::Files)
}

/// `probe/volume-mode`: a raw block volume stays one, and is not formatted. It runs only if the variable
/// `PROBE_BLOCK_STORAGE_CLASS` names a class that has such volumes, which Kubernetes cannot be asked.
pub fn volume_mode() -> Box<dyn Probe> {
    Data::boxed(Shape::Block)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    StatefulSet,
    Files,
    Block,
}

struct Data {
    shape: Shape,
    value: String,
    volumes: Volumes,
}

impl Data {
    fn boxed(shape: Shape) -> Box<dyn Probe> {
        Box::new(Self { shape, value: random_suffix(), volumes: Volumes::default() })
    }

    fn replicas(&self) -> usize {
        if self.shape == Shape::StatefulSet { 2 } else { 1 }
    }

    /// What the pod at this place in the order of their names holds.
    fn marker(&self, index: usize) -> String {
        format!("{}-{index}", self.value)
    }

    fn path(&self) -> &'static str {
        if self.shape == Shape::Block { "/dev/probe" } else { "/data/marker" }
    }
}

#[async_trait]
impl Probe for Data {
    fn name(&self) -> &str {
        match self.shape {
            Shape::StatefulSet => "stateful-set",
            Shape::Files => "persistent-volume",
            Shape::Block => "volume-mode",
        }
    }

    async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
        let mut pod = pod(tools, IDLE);
        let claim = if self.shape == Shape::Block {
            let Some(class) = tools.variable("PROBE_BLOCK_STORAGE_CLASS") else {
                return skip("PROBE_BLOCK_STORAGE_CLASS names no class of block volumes");
            };
            // The device belongs to root.
            pod["spec"]["securityContext"] = json!({});
            container(&mut pod)["volumeDevices"] = json!([{"name": NAME, "devicePath": self.path()}]);
            claim(class, "Block")
        } else {
            container(&mut pod)["volumeMounts"] = json!([{"name": NAME, "mountPath": "/data"}]);
            claim(&storage_class(tools).await?, "Filesystem")
        };
        let workload = if self.shape == Shape::StatefulSet {
            with_own_volumes(self.replicas(), pod, claim)
        } else {
            tools.apply(object("v1", "PersistentVolumeClaim", claim)).await?;
            pod["spec"]["volumes"] = json!([{"name": NAME, "persistentVolumeClaim": {"claimName": NAME}}]);
            workload("Deployment", Some(1), pod)
        };
        Stored::ready(tools, workload).await?;
        self.volumes = Volumes::bound(tools).await?;
        for (index, pod) in tools.wait_for_pods(SELECTOR, self.replicas()).await?.iter().enumerate() {
            tools
                .exec(pod, &["sh", "-c", r#"echo "$0" | dd of="$1" conv=fsync"#, &self.marker(index), self.path()])
                .await?;
        }
        Ok(())
    }

    async fn check(&mut self, tools: &Toolbox) -> Result<()> {
        self.volumes.check(tools).await
    }

    async fn finish(&mut self, tools: &Toolbox) -> Result<String> {
        self.check(tools).await?;
        tools.wait_for_pods(SELECTOR, self.replicas()).await?;
        for (index, pod) in tools.restart(SELECTOR).await?.iter().enumerate() {
            let test = if self.shape == Shape::Block { "-b" } else { "-f" };
            let read = tools.exec(pod, &["sh", "-c", r#"[ "$0" "$1" ] && head -c 8 "$1""#, test, self.path()]).await?;
            ensure!(read == self.marker(index), "Pod {pod} reads {read:?}, not {:?}", self.marker(index));
        }
        Ok(format!("{} found the data", counted(self.replicas(), "new pod")))
    }
}

/// `PROBE_STORAGE_CLASS`, or else the default one.
pub async fn storage_class(tools: &Toolbox) -> Result<String> {
    if let Some(class) = tools.variable("PROBE_STORAGE_CLASS") {
        return Ok(class.to_owned());
    }
    let classes = tools.list("storage.k8s.io/v1", "StorageClass", "").await?;
    let is_default =
        |class: &&Value| class["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true";
    classes.iter().find(is_default).map_or_else(
        || skip("the cluster has no default StorageClass"),
        |class| Ok(text(class, "/metadata/name").to_owned()),
    )
}

pub fn claim(class: &str, mode: &str) -> Value {
    json!({"storageClassName": class, "volumeMode": mode, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

/// A StatefulSet whose pods each claim a volume.
pub fn with_own_volumes(replicas: usize, pod: Value, claim: Value) -> Value {
    let mut set = workload("StatefulSet", Some(replicas), pod);
    (set["spec"]["serviceName"], set["spec"]["podManagementPolicy"]) = (NAME.into(), "Parallel".into());
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": NAME}, "spec": claim}]);
    set
}

/// A probe's claims, as they were once bound.
#[derive(Default)]
pub struct Volumes {
    claims: Vec<Stored>,
    /// The hosts that a volume cannot leave.
    pub hosts: Vec<String>,
}

impl Volumes {
    pub async fn bound(tools: &Toolbox) -> Result<Self> {
        let mut volumes = Self::default();
        for claim in tools.list("v1", "PersistentVolumeClaim", "").await? {
            let name = text(&claim, "/metadata/name");
            let volume = tools.get("v1", "PersistentVolume", &tools.wait_for_volume(name).await?).await?;
            volumes.hosts.extend(local_hosts(&volume).map(str::to_owned));
            volumes.claims.push(Stored(tools.get("v1", "PersistentVolumeClaim", name).await?));
        }
        Ok(volumes)
    }

    /// A volume that is local to a Node never promised to outlive it, as k3s's default ones do not.
    pub async fn check(&self, tools: &Toolbox) -> Result<()> {
        let gone = tools.cluster().recorder().read(|judge| {
            let staying = || judge.snapshot().nodes.values().filter(|node| !node.cordoned);
            let is_named = |host: &str| {
                staying()
                    .any(|node| node.head.name() == host || node.head.label("kubernetes.io/hostname") == Some(host))
            };
            self.hosts.iter().find(|host| !is_named(host))
        });
        if let Some(host) = gone {
            return skip(format!("its volume is local to Node {host}, which the operation takes away"));
        }
        for claim in &self.claims {
            let now = claim.intact(tools).await?;
            let is_same =
                now["status"]["phase"] == "Bound" && now["spec"]["volumeName"] == claim.0["spec"]["volumeName"];
            ensure!(is_same, "its claim {} has lost its volume", text(&now, "/metadata/name"));
        }
        Ok(())
    }
}
