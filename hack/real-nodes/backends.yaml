# For the scenarios that need no Cluster API controller. hack/real-nodes.sh sets the variables.
images:
- {name: "capi-harness/haproxy:local", loadBehavior: mustLoad}
providers:
- {name: cluster-api, type: CoreProvider, versions: [{name: v0.0.0, type: url, value: "${DEFINITIONS}"}]}
- {name: docker, type: InfrastructureProvider, versions: [{name: v0.0.0, type: url, value: demo.yaml}]}
capiHarness:
  managementImage: "capi-harness/node:${KUBERNETES_VERSION_UPGRADE_TO}"
  certManager: built-in
  parallel: true
