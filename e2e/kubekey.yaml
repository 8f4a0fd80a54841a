# KubeKey's k3s providers, on hosts of your own. `lifecycle` needs six: three servers, two workers and one to surge.
# Set in the environment:
#   INSTANCES                  the hosts, such as '[{address: 192.0.2.1}, {address: 192.0.2.2}]'
#   USER_NAME, PASSWORD        how to log in to them by SSH
#   CONTROL_PLANE_ENDPOINT_IP  the address of a balancer in front of the servers
providers:
  - name: cluster-api
    type: CoreProvider
    versions:
      - name: v1.2.6
        type: url
        value: https://github.com/kubernetes-sigs/cluster-api/releases/download/v1.2.6/core-components.yaml
  - name: kubekey-k3s
    type: BootstrapProvider
    versions:
      - name: v3.0.13
        type: url
        value: https://github.com/kubesphere/kubekey/releases/download/v3.0.13/bootstrap-components.yaml
  - name: kubekey-k3s
    type: ControlPlaneProvider
    versions:
      - name: v3.0.13
        type: url
        value: https://github.com/kubesphere/kubekey/releases/download/v3.0.13/control-plane-components.yaml
  - name: kubekey
    type: InfrastructureProvider
    versions:
      - name: v3.0.13
        type: url
        value: https://github.com/kubesphere/kubekey/releases/download/v3.0.13/infrastructure-components.yaml
    files:
      - sourcePath: ../templates/kubekey/cluster-template.yaml

variables:
  # Cluster API 1.2, on which these providers are built, is of this age.
  KUBERNETES_VERSION_MANAGEMENT: v1.24.0
  # KubeKey takes plain versions, and adds +k3s1 itself.
  KUBERNETES_VERSION: v1.23.13
  KUBERNETES_VERSION_UPGRADE_TO: v1.24.7

intervals:
  default/wait-control-plane: [30m]
  default/wait-worker-nodes: [30m]
  default/wait-machine-upgrade: [45m]
  default/wait-delete-cluster: [15m]

capiHarness:
  # A release that still runs on that management cluster.
  certManager: https://github.com/cert-manager/cert-manager/releases/download/v1.8.2/cert-manager.yaml
