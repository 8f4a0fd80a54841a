//! Lost replies, refusals, and input that must create nothing.

use std::sync::atomic::Ordering;

use capi_harness::{Error, Harness, Template, api::v1beta1::Cluster, sandbox::Sandbox};
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::ListParams};
use pretty_assertions::assert_eq;
use serde_json::json;

use crate::{helpers::k3s_template, network::Network, support::assert_contains};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn lost_replies_are_retried_and_a_refusal_is_not() -> anyhow::Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let (network, client) = Network::to(sandbox.client());
    let harness = Harness::new(client);
    network.replies_to_lose.store(100, Ordering::SeqCst);
    let cluster =
        harness.cluster().name("lossy").template_file(k3s_template()).version("v1.31.4").workers(1).create().await?;
    cluster.workers().scale(2).await?;
    assert_eq!(
        (network.count(&Method::POST, "/clusters"), network.count(&Method::PATCH, "/machinedeployments")),
        (2, 2)
    );

    *network.refused.lock().unwrap() = Some("k3scontrolplanes");
    let refusal = format!("{:?}", cluster.control_plane().scale(2).await.unwrap_err());
    assert_eq!(
        refusal,
        "cannot patch K3sControlPlane lossy-cp: admission webhook \"test\" denied the request: not today"
    );
    assert_eq!(network.count(&Method::PATCH, "/k3scontrolplanes"), 1);

    // The second creation fails halfway, and teardown must still take the first half.
    let refused = harness.cluster().template_file(k3s_template()).version("v1.31.4").create().await.err().unwrap();
    assert_contains(format!("{refused:?}"), "cannot create K3sControlPlane");
    *network.refused.lock().unwrap() = None;
    harness.teardown().await?;
    assert_eq!(Api::<Cluster>::all(sandbox.client().clone()).list(&ListParams::default()).await?.items.len(), 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn bad_input_creates_nothing_and_a_namesake_is_left_alone() -> anyhow::Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let (network, client) = Network::to(sandbox.client());
    let (harness, text) = (Harness::new(client), std::fs::read_to_string(k3s_template())?);
    let edited = |old: &str, new: &str| {
        harness.cluster().version("v1.31.4").template(Template::from_text("test", text.replace(old, new)))
    };
    for (builder, words) in [
        (edited("", "").version("v1.31"), "\"v1.31\" is not a version"),
        (edited("", "").control_plane(0), "has 0 control-plane replicas"),
        (edited("", "").name("../Up"), "\"../Up\" cannot name a cluster"),
        (edited("{}", "${ABSENT}"), "not set: ABSENT"),
        (edited("kind: K3sConfigTemplate", "kind: NoSuchTemplate"), "does not know the kind \"NoSuchTemplate\""),
        (edited("${KUBERNETES_VERSION}", "v1.30.0"), "has version \"v1.30.0\", although v1.31.4 was asked for"),
    ] {
        assert_contains(builder.create().await.err().unwrap().to_string(), words);
    }
    assert_eq!(network.count(&Method::POST, ""), 0);

    let theirs = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs"}});
    Harness::new(sandbox.client().clone()).create(&theirs).await?;
    assert!(matches!(harness.create(&theirs).await, Err(Error::Request { source, .. }) if source.code() == Some(409)));
    harness.teardown().await?;
    Api::<ConfigMap>::default_namespaced(sandbox.client().clone()).get("theirs").await?;
    Ok(())
}
