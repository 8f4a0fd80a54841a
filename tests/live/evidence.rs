//! The evidence of a failure is where the Go framework puts it, and holds no secret.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use capi_harness::Harness;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    command::ran,
    lab::{CONFIG, Lab, template},
    support::{assert_contains, files_in},
};

const BOOTSTRAP: &str = "#cloud-config\nruncmd:\n  - enrol planted-in-bootstrap-data\n";

/// A kubelet on loopback whose every container has this log.
async fn kubelet(log: String) -> anyhow::Result<(u16, AbortOnDropHandle<()>)> {
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let config =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::CryptoProvider::get_default().unwrap().clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.der().clone()], key)?;
    let (tls, listener) = (tokio_rustls::TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
    let port = listener.local_addr()?.port();
    let serve = tokio::spawn(async move {
        let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{log}", log.len());
        loop {
            let mut stream = tls.accept(listener.accept().await.unwrap().0).await.unwrap();
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            stream.write_all(reply.as_bytes()).await.unwrap();
            stream.shutdown().await.unwrap();
        }
    });
    Ok((port, AbortOnDropHandle::new(serve)))
}

/// A provider's pod that is not ready. It is labelled as a part of the Cluster `c`.
async fn failing_pod(lab: &Lab, creator: &Harness, kubelet_port: u16) -> anyhow::Result<()> {
    creator.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}})).await?;
    let (addresses, endpoints) =
        (json!([{"type": "InternalIP", "address": "127.0.0.1"}]), json!({"kubeletEndpoint": {"Port": kubelet_port}}));
    lab.patch("/api/v1/nodes/n/status", json!({"status": {"addresses": addresses, "daemonEndpoints": endpoints}}))
        .await;
    let labels = json!({"app": "demo", "cluster.x-k8s.io/cluster-name": "c", "cluster.x-k8s.io/provider": "demo"});
    let container = json!({"name": "manager", "image": "m", "env": [{"name": "API_KEY", "value": "planted-in-a-pod"}]});
    let (metadata, spec) =
        (json!({"name": "demo", "labels": labels}), json!({"nodeName": "n", "containers": [container]}));
    let deployment = json!({"selector": {"matchLabels": labels}, "template": {"metadata": metadata, "spec": spec}});
    creator
        .create(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment}))
        .await?;
    creator.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await?;
    let status = json!({"name": "manager", "image": "m", "imageID": "", "ready": false, "restartCount": 1, "state": {"running": {}}});
    lab.patch("/api/v1/namespaces/default/pods/demo/status", json!({"status": {"containerStatuses": [status]}})).await;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn planted_secrets_reach_no_output() -> anyhow::Result<()> {
    let variables =
        [("CLOUD_PASSWORD", "planted-by-name"), ("ZONE", "planted-via-a-secret"), ("SEAT", "planted-and-listed")];
    let spec = "  k3sConfigSpec: {files: [{path: /a, content: planted-in-a-file}], note: '${CLOUD_PASSWORD} ${ZONE} ${SEAT}'}\n  machineTemplate:";
    let copy = "metadata:\n  annotations: {example.test/applied: '{\"spec\": \"planted-in-a-copy\"}'}\n";
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: cloud}, stringData: {a: '${ZONE}', b: planted-as-a-literal}}";
    let template = template("k3s").replace("${CLUSTER_NAME}", "c").replace("  machineTemplate:", spec).replacen(
        "metadata:\n",
        copy,
        1,
    );
    let hook = "cp \"$KUBECONFIG\" workload; cat workload \"$MANAGEMENT_KUBECONFIG\"; echo \" $SEAT\"; false";
    let config = format!("{CONFIG}  credentialVariables: [SEAT]\n  hooks:\n    apiAnswers: {hook}\n");
    let lab = Lab::start(&[("config.yaml", &config), ("cluster-template.yaml", &(template + secret))]).await;

    let encoded = ["user:planted-by-name", BOOTSTRAP].map(|text| BASE64_STANDARD.encode(text));
    let log = format!(
        "plain words\nplanted-via-a-secret planted-as-a-literal --token=planted-in-a-log\n{BOOTSTRAP}{}\n",
        encoded.join(" ")
    );
    let ((port, _kubelet), creator) = (kubelet(log).await?, Harness::new(lab.sandbox.client().clone()));
    failing_pod(&lab, &creator, port).await?;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "theirs"}, "stringData": {"value": BOOTSTRAP}});
    creator.create(&secret).await?;

    let mut run = lab.run("quick-start");
    run.args(["--namespace", "default", "--all-logs"]).envs(variables);
    let result = ran(run.envs([("GITHUB_ACTIONS", "true"), ("GITHUB_STEP_SUMMARY", "_artifacts/summary.md")]));
    result.assert(1, "::error title=quick-start failed::the apiAnswers hook failed");
    let read = |name: &str| {
        std::fs::read_to_string(lab.path().join(name)).unwrap_or_else(|_| panic!("no {name}:\n{}", result.text))
    };
    for (name, words) in [
        ("bootstrap/resources/default/Cluster/c.yaml", "kind: Cluster"),
        ("bootstrap/resources/default/K3sControlPlane/c-cp.yaml", "path: /a"),
        ("bootstrap/resources/default/Secret/c-kubeconfig.yaml", "[redacted]"),
        ("bootstrap/resources/default/Pod/demo.yaml", "API_KEY"),
        ("bootstrap/logs/default/demo/demo/manager.log", "plain words"),
        ("bootstrap/logs/default/demo/manager.previous.log", "plain words"),
        ("c/resources/default/Service/kubernetes.yaml", "kind: Service"),
    ] {
        assert_contains(read(&format!("_artifacts/clusters/{name}")), words);
    }
    let token =
        |name| serde_json::from_str::<serde_json::Value>(&read(name)).unwrap()["users"][0]["user"]["token"].take();
    let tokens = [token("workload"), token("kubeconfig")];
    let secrets =
        ["planted", "cGxhbnRlZC", &encoded[0], &encoded[1], tokens[0].as_str().unwrap(), tokens[1].as_str().unwrap()];
    let files = files_in(&lab.path().join("_artifacts"));
    assert!(!files.iter().any(|path| path.ends_with("theirs.yaml")));
    for output in files.iter().map(|path| std::fs::read_to_string(path).unwrap()).chain([result.text.clone()]) {
        secrets.iter().for_each(|secret| assert!(!output.contains(secret), "{secret} leaked in:\n{output}"));
    }
    Ok(())
}
