# A provider with no controller. Its pod proves what the management cluster gave it.
apiVersion: v1
kind: Namespace
metadata: {name: demo-system}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving}
spec: {dnsNames: [demo.demo-system.svc], secretName: serving}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: demo}
spec:
  selector: {matchLabels: {app: demo}}
  template:
    metadata: {labels: {app: demo}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: manager
        image: capi-harness/haproxy:local
        imagePullPolicy: Never
        command: [sh, -c, "echo the demo provider runs; sleep 86400"]
        readinessProbe: {exec: {command: [test, -S, /docker.sock, -a, -s, /tls/tls.key]}, periodSeconds: 1}
        volumeMounts: [{name: docker, mountPath: /docker.sock}, {name: tls, mountPath: /tls}]
      volumes: [{name: docker, hostPath: {path: /var/run/docker.sock}}, {name: tls, secret: {secretName: serving}}]
