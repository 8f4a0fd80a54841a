//! Reads a trace for what a report shows beside the verdict: versions, findings and the timeline.

use std::{collections::BTreeMap, path::Path};

use super::{ClusterReport, findings::Moments, timeline::Drawing};
use crate::{
    checks::Judge,
    model::{ApiSample, EtcdReading, Judgement, Note, Object, Pod, Record, Version},
};

#[derive(Default)]
pub struct Chronicle {
    drawing: Drawing,
    moments: Moments,
    versions: BTreeMap<String, Vec<String>>,
}

impl Chronicle {
    /// The report on a cluster that was judged live, and whose trace is among these artifacts.
    pub fn of_live(judgement: Judgement, artifacts: &Path) -> ClusterReport {
        let name = judgement.cluster.rsplit('/').next().unwrap_or_default();
        let (trace, mut chronicle) = (artifacts.join("clusters").join(name).join("trace.jsonl"), Self::default());
        // The live verdict stands. A trace in which no Cluster ever appeared still has its steps to show.
        let _ = Judge::default().replay(&trace, |t, record, line, judge| chronicle.record(t, record, line, judge));
        chronicle.finish(judgement)
    }

    /// Takes what [`Judge::replay`] shows its reader.
    pub fn record(&mut self, t: f64, record: &Record, line: &str, judge: &Judge) {
        self.drawing.record(t, record);
        self.moments.record(t, record, line, judge);
        match record {
            Record::Object { object, .. } => match &**object {
                Object::Machine(machine) => self.saw("machine", machine.version.as_ref()),
                Object::Node(node) => self.saw("kubelet", node.kubelet.as_ref()),
                Object::Pod(pod) => self.pod(pod),
                _ => {}
            },
            Record::Note(Note::Api(ApiSample::Up { version })) => self.saw("kube-apiserver", version.as_ref()),
            Record::Note(Note::KubeProxy { reading: Ok(version), .. }) => self.saw("kube-proxy", version.as_ref()),
            Record::Note(Note::Etcd(EtcdReading::Members(members))) => {
                members.iter().for_each(|member| self.saw("etcd", member.version.as_ref()));
            }
            Record::Note(_) => {}
        }
    }

    pub fn finish(self, judgement: Judgement) -> ClusterReport {
        let (findings, timeline) = (self.moments.findings(&judgement), self.drawing.finish(&judgement));
        ClusterReport { judgement, versions: self.versions, findings, timeline }
    }

    fn pod(&mut self, pod: &Pod) {
        let component = match ["k8s-app", "component"].iter().find_map(|key| pod.head.label(key)) {
            Some("kube-dns") => "coredns",
            Some(name @ ("kube-proxy" | "kube-apiserver" | "etcd")) => name,
            _ => return,
        };
        if pod.head.namespace == "kube-system" && pod.is_ready() {
            self.saw(component, pod.containers.image(component).and_then(Version::of_image).as_ref());
        }
    }

    fn saw(&mut self, component: &str, version: Option<&Version>) {
        let Some(version) = version else { return };
        let seen = self.versions.entry(component.to_owned()).or_default();
        if !seen.iter().any(|text| text.parse().is_ok_and(|known| version.matches(&known))) {
            seen.push(version.to_string());
        }
    }
}
