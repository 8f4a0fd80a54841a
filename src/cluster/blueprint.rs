//! From a template and a test's choices to the objects of one cluster, without a request.

use std::path::PathBuf;

use serde_json::Value;

use super::{Result, manifest};
use crate::{
    config::{Template, TemplateError, Templates, Variables},
    model::{
        Redactor, Version,
        json::{items, text},
    },
};

pub struct Blueprint {
    pub name: String,
    pub namespace: String,
    pub source: Source,
    pub size: Size,
    pub templates: Templates,
    pub variables: Variables,
    pub redactor: Redactor,
}

/// What is not chosen is left to the variables.
#[derive(Clone, Debug, Default)]
pub struct Size {
    pub version: Option<String>,
    pub control_plane: Option<usize>,
    pub workers: Option<usize>,
}

pub enum Source {
    Flavor(String),
    File(PathBuf),
    Template(Template),
}

/// A rendered and checked template.
pub struct Rendered {
    /// From the ClusterClass's own file. Other clusters may share these.
    pub class: Vec<Value>,
    pub objects: Vec<Value>,
    pub cluster: Value,
}

impl Rendered {
    pub fn has_machine_pools(&self) -> bool {
        self.objects.iter().any(|object| manifest::is_core(object, "MachinePool"))
            || items(&self.cluster, "/spec/topology/workers/machinePools").next().is_some()
    }
}

impl Blueprint {
    pub fn render(&mut self) -> Result<Rendered> {
        manifest::require_cluster_name(&self.name)?;
        let variables = self.variables()?;
        let templates = &mut self.templates;
        let template = match &self.source {
            Source::Flavor(flavor) => templates.flavor(flavor)?,
            Source::Template(template) => template.clone(),
            Source::File(path) => {
                let template = Template::from_file(path)?;
                // Without the folder's listing there is just no ClusterClass to be found.
                let _ = templates.add_folder(&path.with_file_name("."));
                template
            }
        };
        let origin = template.origin().to_owned();
        let objects = self.objects_of(template, &variables)?;
        let clusters: Vec<_> = objects.iter().filter(|object| manifest::is_core(object, "Cluster")).collect();
        let [cluster] = clusters[..] else {
            return Err(TemplateError::malformed(
                &origin,
                format!("it must hold one Cluster, and holds {}", clusters.len()),
            )
            .into());
        };
        let class_name =
            ["/spec/topology/classRef/name", "/spec/topology/class"].map(|path| text(cluster, path)).concat();
        let has_class = objects.iter().any(|object| manifest::is_core(object, "ClusterClass"));
        let class = match self.templates.class(&class_name)?.filter(|_| !has_class) {
            Some(class) => self.objects_of(class, &variables)?,
            None => Vec::new(),
        };
        self.require_as_asked(&origin, cluster, &objects)?;
        Ok(Rendered { class, cluster: cluster.clone(), objects })
    }

    fn variables(&self) -> Result<Variables> {
        let mut variables = self.variables.clone();
        variables.set("CLUSTER_NAME", &self.name);
        variables.set("NAMESPACE", &self.namespace);
        if let Some(version) = &self.size.version {
            variables.set("KUBERNETES_VERSION", version.parse::<Version>()?.with_v());
        }
        for (name, asked, default) in [
            ("CONTROL_PLANE_MACHINE_COUNT", self.size.control_plane, 1),
            ("WORKER_MACHINE_COUNT", self.size.workers, 0),
        ] {
            match asked {
                Some(count) => variables.set(name, count),
                None => variables.set_default(name, default),
            }
        }
        Ok(variables)
    }

    fn objects_of(&self, template: Template, variables: &Variables) -> Result<Vec<Value>> {
        let template = self.templates.fill(template)?;
        let mut objects = template.render(variables)?;
        template.find_credentials(variables, &objects, &self.redactor);
        objects.iter_mut().try_for_each(manifest::prepare)?;
        Ok(objects)
    }

    /// A template that ignores a variable would test something other than what was asked.
    fn require_as_asked(&self, origin: &str, cluster: &Value, objects: &[Value]) -> Result<()> {
        let planes: Vec<_> = objects.iter().filter(|object| manifest::is_control_plane(object)).collect();
        let topology = &cluster["spec"]["topology"];
        let (version, replicas) = match planes[..] {
            [plane] => (&plane["spec"]["version"], &plane["spec"]["replicas"]),
            [] => (&topology["version"], &topology["controlPlane"]["replicas"]),
            _ => {
                return Err(
                    TemplateError::malformed(origin, format!("it holds {} control planes", planes.len())).into()
                );
            }
        };
        let differs = |field: &str, asked: &dyn ToString, own: &Value| {
            let problem = format!("its control plane has {field} {own}, although {} was asked for", asked.to_string());
            Err(TemplateError::malformed(origin, problem).into())
        };
        if let (Some(asked), Some(own)) = (&self.size.version, version.as_str())
            && !own.parse::<Version>()?.matches(&asked.parse()?)
        {
            return differs("version", asked, version);
        }
        match self.size.control_plane.filter(|asked| replicas.is_number() && replicas != asked) {
            Some(asked) => differs("replicas", &asked, replicas),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::json::handle;

    #[test]
    fn machine_pools_are_found_among_the_objects_and_in_a_topology() {
        let has = |kind: &str, workers: Value| {
            let objects = vec![handle("cluster.x-k8s.io/v1beta2", kind, "a")];
            Rendered { class: Vec::new(), objects, cluster: json!({"spec": {"topology": {"workers": workers}}}) }
                .has_machine_pools()
        };
        assert!(has("MachinePool", Value::Null) && has("Cluster", json!({"machinePools": [{}]})));
        assert!(!has("MachineDeployment", json!({"machinePools": []})));
    }
}
