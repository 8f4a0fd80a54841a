# Cluster API's own controllers in kind, with the Docker provider. hack/real-nodes.sh sets the variables.
images:
- {name: "capi-harness/managers:local", loadBehavior: mustLoad}
providers:
- name: cluster-api
  type: CoreProvider
  versions:
  - name: v1.13.0
    type: url
    value: "${MANAGERS}/core.yaml"
    replacements:
    - &image {old: "image: .*", new: "image: capi-harness/managers:local"}
    - &pull {old: "imagePullPolicy: Always", new: "imagePullPolicy: Never"}
    # On a busy machine a manager would lose its lease, and exit.
    - &election {old: "--leader-elect", new: "--leader-elect=false"}
    - {old: "- /manager", new: "- /core"}
- name: kubeadm
  type: BootstrapProvider
  versions:
  - name: v1.13.0
    type: url
    value: "${MANAGERS}/bootstrap.yaml"
    replacements: [*image, *pull, *election, {old: "- /manager", new: "- /bootstrap"}]
- name: kubeadm
  type: ControlPlaneProvider
  versions:
  - name: v1.13.0
    type: url
    value: "${MANAGERS}/control-plane.yaml"
    replacements: [*image, *pull, *election, {old: "- /manager", new: "- /control-plane"}]
- name: docker
  type: InfrastructureProvider
  versions:
  - name: v1.13.0
    type: url
    value: "${MANAGERS}/docker.yaml"
    replacements: [*image, *pull, *election]
variables:
  CONTROL_PLANE_MACHINE_TEMPLATE_UPGRADE_TO: upgraded
  WORKERS_MACHINE_TEMPLATE_UPGRADE_TO: upgraded
  PROBE_IMAGE: capi-harness/busybox:local
  PROBE_ETCD_IMAGE: capi-harness/etcd:local
capiHarness:
  managementImage: "capi-harness/node:${KUBERNETES_VERSION_UPGRADE_TO}"
  certManager: built-in
  templates: .
  limits: {stall: 5m}
