//! From a cluster's kubeconfig Secret to a client.

use std::{io::ErrorKind, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, Config, config::Kubeconfig};
use rustls::crypto::CryptoProvider;

use super::{Target, request::retrying};
use crate::model::with_causes;

/// The process's TLS provider, which is ring unless another has been set. Without one that is set, rustls
/// panics as soon as any crate brings a second.
pub fn crypto() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "kube uses ring by default, and one provider is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().expect("one was just set").clone()
}

/// A client that leaves retries to its caller, and does not send loopback traffic to a proxy.
pub fn client_for(mut config: Config) -> kube::Result<Client> {
    crypto();
    config.default_retry = false;
    if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
        config.proxy_url = None;
    }
    config.try_into()
}

/// The text under each key of one of the cluster's Secrets, or `None` if there is no such Secret or key.
pub async fn secret<const N: usize>(
    target: &Target,
    purpose: &str,
    keys: [&str; N],
) -> Result<Option<[String; N]>, String> {
    let secrets = Api::<Secret>::namespaced(target.client.clone(), &target.namespace);
    let name = format!("{}-{purpose}", target.name);
    let secret =
        retrying(|| secrets.get_opt(&name)).await.map_err(|error| format!("cannot read Secret {name}: {error}"))?;
    let data = secret.and_then(|secret| secret.data).unwrap_or_default();
    let texts = keys.iter().filter_map(|key| Some(String::from_utf8_lossy(&data.get(*key)?.0).into_owned()));
    Ok(texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().try_into().ok())
}

/// How to reach a workload cluster.
#[derive(Clone)]
pub struct Access {
    pub kubeconfig: String,
    pub config: Config,
    pub client: Client,
}

pub async fn access(target: &Target) -> Result<Access, String> {
    let name = format!("Secret {}-kubeconfig", target.name);
    let [mut text] = secret(target, "kubeconfig", ["value"]).await?.ok_or_else(|| format!("no {name}"))?;
    // The parser's own message would quote the credentials.
    let mut kubeconfig = Kubeconfig::from_yaml(&text).map_err(|_| format!("{name} holds no kubeconfig"))?;
    let mut users = kubeconfig.auth_infos.iter().filter_map(|user| user.auth_info.as_ref());
    if users.any(|u| u.exec.is_some() || u.auth_provider.is_some() || u.token_file.is_some() || u.client_key.is_some())
    {
        return Err(format!("{name} asks to run a command or read a file on this machine, which is refused"));
    }
    let configure = |kubeconfig: &Kubeconfig| {
        Config::try_from(kubeconfig.clone()).map_err(|error| format!("{name}: {}", with_causes(&error)))
    };
    let mut config = configure(&kubeconfig)?;
    if let Some(address) = other_endpoint(target, &config).await {
        reroute(&mut kubeconfig, &address);
        (config, text) = (configure(&kubeconfig)?, serde_json::json!(kubeconfig).to_string());
    }
    let client = client_for(config.clone()).map_err(|error| format!("{name}: {}", with_causes(&error)))?;
    Ok(Access { kubeconfig: text, config, client })
}

/// The infrastructure's own way to an endpoint that this machine has no route to.
async fn other_endpoint(target: &Target, config: &Config) -> Option<String> {
    let (ask, host) = (target.other_endpoint.as_ref()?, config.cluster_url.host()?);
    let direct = tokio::net::TcpStream::connect((host, config.cluster_url.port_u16().unwrap_or(443)));
    match tokio::time::timeout(Duration::from_secs(2), direct).await {
        Ok(Ok(_)) => None,
        // A refusal has come back, so there is a route.
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => None,
        _ => ask(host.to_owned()).await,
    }
}

/// Points a kubeconfig at another `host:port`. The certificate is still checked against the old name.
pub fn reroute(kubeconfig: &mut Kubeconfig, address: &str) {
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        let old = cluster.server.replace(format!("https://{address}")).and_then(|url| url.parse::<http::Uri>().ok());
        cluster.tls_server_name = cluster.tls_server_name.take().or(old.and_then(|old| old.host().map(str::to_owned)));
    }
}
