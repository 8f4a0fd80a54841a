# kind insists on something to create. The pod network is set up by the node's entrypoint.
apiVersion: v1
kind: ConfigMap
metadata: {name: no-cni, namespace: kube-system}
