# cluster-api-k3s on Cluster API's Docker provider. It needs Docker, kind and a network.
providers:
  - name: cluster-api
    type: CoreProvider
    versions:
      - name: v1.10.1
        type: url
        value: https://github.com/kubernetes-sigs/cluster-api/releases/download/v1.10.1/core-components.yaml
  - name: k3s
    type: BootstrapProvider
    versions:
      - name: v0.3.1
        type: url
        value: https://github.com/k3s-io/cluster-api-k3s/releases/download/v0.3.1/bootstrap-components.yaml
  - name: k3s
    type: ControlPlaneProvider
    versions:
      - name: v0.3.1
        type: url
        value: https://github.com/k3s-io/cluster-api-k3s/releases/download/v0.3.1/control-plane-components.yaml
  - name: docker
    type: InfrastructureProvider
    versions:
      - name: v1.10.1
        type: url
        value: https://github.com/kubernetes-sigs/cluster-api/releases/download/v1.10.1/infrastructure-components-development.yaml
    files:
      - sourcePath: ../templates/cluster-api-k3s/cluster-template.yaml

variables:
  KUBERNETES_VERSION_MANAGEMENT: v1.33.0
  NODE_IMAGE: kindest/node:v1.33.0
  # This provider does not count servers from k3s 1.34 on.
  KUBERNETES_VERSION: v1.31.8+k3s1
  KUBERNETES_VERSION_UPGRADE_TO: v1.32.4+k3s1

intervals:
  default/wait-control-plane: [10m]
  default/wait-worker-nodes: [10m]
  default/wait-machine-upgrade: [30m]
  default/wait-delete-cluster: [5m]
