# The account that the gate's Jobs run as, in the management cluster itself.
# Each scenario makes a namespace of its own, so these rights are cluster-wide, and they include every Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: capi-gate
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: capi-harness
  namespace: capi-gate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capi-harness
rules:
  # What templates hold. Add the API groups of any other objects in yours.
  - apiGroups:
      - cluster.x-k8s.io
      - addons.cluster.x-k8s.io
      - bootstrap.cluster.x-k8s.io
      - controlplane.cluster.x-k8s.io
      - infrastructure.cluster.x-k8s.io
      - ipam.cluster.x-k8s.io
    resources: ["*"]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, create, delete]
  # The sign of life that `clean` looks for.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, patch, delete]
  # Evidence, and the providers' logs.
  - apiGroups: [""]
    resources: [events, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  # Which version of a kind keeps Cluster API's contract.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capi-harness
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: capi-harness}
subjects:
  - {kind: ServiceAccount, name: capi-harness, namespace: capi-gate}
