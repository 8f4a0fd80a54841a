# Cluster API's own controllers in kind, with the Docker provider. hack/real-nodes.sh sets the variables.
# For `provider-upgrade`, each provider stands under two versions, which are one and the same build.
images:
- {name: "capi-harness/managers:local", loadBehavior: mustLoad}
providers:
- name: cluster-api
  type: CoreProvider
  versions:
  - &core
    name: v1.13.0
    type: url
    value: "${MANAGERS}/core.yaml"
    replacements:
    - &image {old: "image: .*", new: "image: capi-harness/managers:local"}
    - &pull {old: "imagePullPolicy: Always", new: "imagePullPolicy: Never"}
    # On a busy machine a manager would lose its lease, and exit.
    - &election {old: "--leader-elect", new: "--leader-elect=false"}
    - {old: "- /manager", new: "- /core"}
  - {<<: *core, name: v1.13.1}
- name: kubeadm
  type: BootstrapProvider
  versions:
  - &bootstrap
    name: v1.13.0
    type: url
    value: "${MANAGERS}/bootstrap.yaml"
    replacements: [*image, *pull, *election, {old: "- /manager", new: "- /bootstrap"}]
  - {<<: *bootstrap, name: v1.13.1}
- name: kubeadm
  type: ControlPlaneProvider
  versions:
  - &control-plane
    name: v1.13.0
    type: url
    value: "${MANAGERS}/control-plane.yaml"
    replacements: [*image, *pull, *election, {old: "- /manager", new: "- /control-plane"}]
  - {<<: *control-plane, name: v1.13.1}
- name: docker
  type: InfrastructureProvider
  versions:
  - &docker
    name: v1.13.0
    type: url
    value: "${MANAGERS}/docker.yaml"
    replacements: [*image, *pull, *election]
  - {<<: *docker, name: v1.13.1}
variables:
  CONTROL_PLANE_MACHINE_TEMPLATE_UPGRADE_TO: upgraded
  WORKERS_MACHINE_TEMPLATE_UPGRADE_TO: upgraded
capiHarness:
  managementImage: "capi-harness/node:${KUBERNETES_VERSION_UPGRADE_TO}"
  certManager: built-in
  templates: .
  pin: {cluster-api: "${INSTALLED}", bootstrap-kubeadm: "${INSTALLED}", control-plane-kubeadm: "${INSTALLED}", infrastructure-docker: "${INSTALLED}"}
  hooks:
    apiAnswers: ./volumes.sh "$VOLUMES" "$CLUSTER_NAME" | kubectl apply -f -
  limits: {stall: 5m}
