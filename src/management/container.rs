//! A management cluster in one container, for machines that have Docker and no kind.
//!
//! The image must behave like k3s's: the command `server` starts a cluster on port 6443 and writes its kubeconfig to
//! k3s's path, and `ctr` imports images.

use std::time::Duration;

use async_trait::async_trait;
use kube::{Client, config::Kubeconfig};
use tempfile::TempDir;
use testcontainers::{
    ContainerAsync, GenericImage, ImageExt,
    bollard::models::PortBinding,
    core::{CgroupnsMode, ImageSelection, Mount},
    runners::AsyncRunner,
};

use super::{
    Doing, Management, Result, Setup, SetupError, Started, connect,
    docker::{self, docker},
    private_folder, readyz, tool, write,
};
use crate::{
    config::{Config, Image, Variables},
    model::RUN_LABEL,
    observe::request::within,
};

const DEFAULT_VERSION: &str = "v1.34.2";
const KUBECONFIG: &str = "/etc/rancher/k3s/k3s.yaml";

pub struct Container {
    run: String,
    image: String,
    images: Vec<Image>,
    serves_docker_provider: bool,
    /// There from the moment that a container may exist.
    work: Option<TempDir>,
    running: Option<ContainerAsync<GenericImage>>,
}

impl Container {
    pub fn new(config: &Config, variables: &Variables, run: &str) -> Self {
        let version = variables.non_empty("KUBERNETES_VERSION_MANAGEMENT").unwrap_or(DEFAULT_VERSION);
        let (release, build) = version.split_once('+').unwrap_or((version, "k3s1"));
        Self {
            run: run.to_owned(),
            image: config.settings.management_image.clone().unwrap_or(format!("rancher/k3s:{release}-{build}")),
            images: config.images.clone(),
            serves_docker_provider: docker::is_provider_in(config),
            work: None,
            running: None,
        }
    }

    async fn launch(&self) -> Result<ContainerAsync<GenericImage>> {
        let (repository, selection) = match self.image.split_once('@') {
            Some((repository, digest)) => (repository, ImageSelection::Digest(digest.to_owned())),
            None => {
                let tagged = self.image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
                let (repository, tag) = tagged.unwrap_or((&self.image, "latest"));
                (repository, ImageSelection::from_tag(tag))
            }
        };
        let host_ip = docker::remote_host().is_none().then(|| "127.0.0.1".to_owned());
        let mut request = GenericImage::new_with_selection(repository, selection)
            .with_exposed_port(6443.into())
            .with_cmd(["server", "--disable=traefik,servicelb,metrics-server,local-storage"])
            .with_container_name(name(&self.run))
            .with_label(RUN_LABEL, &self.run)
            .with_privileged(true)
            .with_cgroupns_mode(CgroupnsMode::Private)
            .with_mount(Mount::tmpfs_mount("/run"))
            .with_host_config_modifier(move |host| {
                let binding = PortBinding { host_ip: host_ip.clone(), host_port: None };
                host.publish_all_ports = Some(false);
                host.port_bindings = Some([("6443/tcp".to_owned(), Some(vec![binding]))].into());
            });
        if self.serves_docker_provider {
            // testcontainers would remove a network that it made, although other runs share this one.
            let _exists = docker(&["network", "create", docker::NETWORK]).await;
            request = request.with_network(docker::NETWORK);
            request = request.with_mount(Mount::bind_mount(docker::host_socket(), docker::SOCKET));
        }
        request.start().await.doing(format_args!("start a container of {}", self.image)).map_err(docker::explain)
    }

    /// One look at whether the cluster in the container is ready.
    async fn connect(&self, kubeconfig: &std::path::Path) -> Result<Client> {
        write(kubeconfig.to_owned(), &read_kubeconfig(&self.run).await?)?;
        let client = connect(kubeconfig, None).await?;

        within(Duration::from_secs(5), readyz(&client)).await.doing("reach its API")?;
        docker(&["exec", &name(&self.run), "ctr", "version"]).await?;
        Ok(client)
    }

    async fn load(&self, images: &[String], folder: &std::path::Path) -> Result<()> {
        let (archive, name) = (folder.join("images.tar").display().to_string(), name(&self.run));
        let save = ["save", "--output", &archive, "--"].into_iter().chain(images.iter().map(String::as_str));
        docker(&save.collect::<Vec<_>>()).await?;
        docker(&["cp", &archive, &format!("{name}:/images.tar")]).await?;
        docker(&["exec", &name, "ctr", "--namespace=k8s.io", "images", "import", "/images.tar"]).await.map(drop)
    }
}

fn name(run: &str) -> String {
    format!("capi-harness-{run}")
}

/// The container's own kubeconfig, pointed at its published port.
async fn read_kubeconfig(run: &str) -> Result<String> {
    let text = docker(&["exec", &name(run), "cat", KUBECONFIG]).await?;
    // The parser's own message would quote the credentials.
    let mut kubeconfig =
        Kubeconfig::from_yaml(&text).map_err(|_| SetupError(format!("{KUBECONFIG} is not a kubeconfig")))?;
    crate::observe::reroute(&mut kubeconfig, &docker::published_api(&name(run)).await?);
    serde_json::to_string(&kubeconfig).doing("write the kubeconfig")
}

async fn exists(run: &str) -> Result<bool> {
    Ok(!docker(&["ps", "--all", "--quiet", "--filter", &format!("label={RUN_LABEL}={run}")]).await?.is_empty())
}

/// The kubeconfig of this run's container, if there is such a container.
pub async fn container_kubeconfig(run: &str) -> Result<Option<String>> {
    if exists(run).await? { read_kubeconfig(run).await.map(Some) } else { Ok(None) }
}

pub async fn remove_container(run: &str) -> Result<()> {
    if exists(run).await? {
        docker(&["rm", "--force", "--volumes", &name(run)]).await?;
    }
    Ok(())
}

#[async_trait]
impl Management for Container {
    async fn start(&mut self, setup: &Setup) -> Result<Started> {
        let images = docker::available_images(&self.images, setup).await?;
        (setup.remark)(format!("starting the container {} from {}", name(&self.run), self.image));
        let folder = self.work.insert(private_folder()?).path().to_owned();
        let (running, kubeconfig) = (self.launch().await?, folder.join("kubeconfig"));
        self.running = Some(running);
        let began = tokio::time::Instant::now();
        let client = loop {
            let error = match self.connect(&kubeconfig).await {
                Ok(client) => break client,
                Err(error) => error,
            };
            let running = self.running.as_ref().expect("it was just set");
            if !running.is_running().await.doing("inspect the container")? || began.elapsed() > setup.deadline {
                let output = [running.stdout_to_vec().await, running.stderr_to_vec().await];
                let output: Vec<u8> = output.into_iter().flatten().flatten().collect();
                let last = tool::last_lines(&String::from_utf8_lossy(&output));
                return Err(SetupError(format!(
                    "no cluster came up in {}: {error}\nits output ends:\n{last}",
                    self.image
                )));
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        };
        if !images.is_empty() {
            self.load(&images, &folder).await?;
        }
        Started::with_providers(client, kubeconfig, setup).await
    }

    async fn stop(&mut self) -> Result<()> {
        match (self.running.take(), self.work.take()) {
            (Some(running), _) => running.rm().await.doing("remove the management cluster's container"),
            // Its start was interrupted.
            (None, Some(_)) => remove_container(&self.run).await,
            (None, None) => Ok(()),
        }
    }

    async fn keep(&mut self) -> Option<String> {
        // Dropping the handle would remove the container.
        std::mem::forget(self.running.take());
        let (name, kubeconfig) = (name(&self.run), self.work.take()?.keep().join("kubeconfig"));
        Some(format!("reach it with --kubeconfig {}, and remove it with `docker rm -fv {name}`", kubeconfig.display()))
    }
}
