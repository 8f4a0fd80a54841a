//! Docker's command line.

use futures::future::try_join_all;
use tokio::process::Command;

use super::{Result, Setup, SetupError, tool};
use crate::config::{Config, Image};

const GET_DOCKER: &str = "install it, or choose another management cluster";
/// Where the Docker provider's pod looks for it.
pub const SOCKET: &str = "/var/run/docker.sock";
/// The Docker provider puts its machines on this network, whatever made the management cluster.
#[cfg(feature = "container")]
pub const NETWORK: &str = "kind";

pub async fn docker(arguments: &[&str]) -> Result<String> {
    tool::run(Command::new("docker").args(arguments), GET_DOCKER).await
}

async fn require_engine() -> Result<()> {
    let advice = "start it and check that this user may reach it, or choose another management cluster";
    docker(&["version"]).await.map(drop).map_err(|error| SetupError(format!("Docker is not usable; {advice}. {error}")))
}

/// Adds the cure to the one failure that no image can avoid.
pub fn explain(SetupError(error): SetupError) -> SetupError {
    match error.contains("unable to apply caps") {
        true => {
            SetupError(format!("{error}\nthis Docker cannot start a privileged container here; use Docker 26 or newer"))
        }
        false => SetupError(error),
    }
}

pub fn is_provider_in(config: &Config) -> bool {
    config.providers.iter().any(|provider| provider.label == "infrastructure-docker")
}

/// The engine's socket, as the engine itself sees it. On macOS it runs in a virtual machine, at the usual path.
pub fn host_socket() -> String {
    let chosen = std::env::var("DOCKER_HOST").ok().filter(|_| cfg!(target_os = "linux"));
    chosen.as_deref().and_then(|host| host.strip_prefix("unix://")).unwrap_or(SOCKET).to_owned()
}

/// The engine's host, if it is another machine.
pub fn remote_host() -> Option<String> {
    let uri: http::Uri = std::env::var("DOCKER_HOST").ok()?.parse().ok()?;
    uri.host().filter(|_| uri.scheme_str() != Some("unix")).map(str::to_owned)
}

/// The `host:port` at which a container's API server is published.
pub async fn published_api(container: &str) -> Result<String> {
    let bindings = docker(&["port", container, "6443/tcp"]).await?;
    let port = bindings.lines().next().and_then(|binding| binding.rsplit(':').next()).unwrap_or_default();
    Ok(format!("{}:{port}", remote_host().as_deref().unwrap_or("127.0.0.1")))
}

/// The images that Docker has or can pull. An engine that does not answer is an error, with no image too.
pub async fn available_images(images: &[Image], setup: &Setup) -> Result<Vec<String>> {
    require_engine().await?;
    let fetch = async |image: &Image| {
        let found = match docker(&["image", "inspect", "--", &image.name]).await {
            Err(_) => docker(&["pull", "--", &image.name]).await,
            found => found,
        };
        match found {
            Ok(_) => Ok(Some(image.name.clone())),
            Err(error) if image.required => {
                Err(SetupError(format!("the image {} must be loaded, but {error}", image.name)))
            }
            Err(_) => {
                (setup.remark)(format!("the image {} is not available, and is not loaded", image.name));
                Ok(None)
            }
        }
    };
    Ok(try_join_all(images.iter().map(fetch).collect::<Vec<_>>()).await?.into_iter().flatten().collect())
}
