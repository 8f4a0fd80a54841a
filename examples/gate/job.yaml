# Three shards as one Indexed Job. The ConfigMap `gate` holds config.yaml and the templates.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kubeconfig
  namespace: capi-gate
data:
  # The harness uses only a cluster that is named to it, even from within.
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: here
    contexts: [{name: here, context: {cluster: here, user: pod}}]
    clusters:
      - name: here
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: pod
        user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: artifacts
  namespace: capi-gate
spec:
  # For shards on several nodes, use ReadWriteMany.
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 2Gi}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: shards
  namespace: capi-gate
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  # A red shard is not tried again, and does not stop the others.
  backoffLimitPerIndex: 0
  template:
    spec:
      serviceAccountName: capi-harness
      restartPolicy: Never
      # Time for the teardown after SIGTERM.
      terminationGracePeriodSeconds: 1800
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: harness
          image: capi-harness:gate
          command: [sh, -ec]
          # The 3 is `completions`. Indexes count from 0, and shards from 1.
          args:
            - |
              shard=$$((JOB_COMPLETION_INDEX + 1))
              exec capi-harness run "$FILTER" --config /gate/config.yaml --kubeconfig /kube/kubeconfig \
                --shard "$shard/3" --artifacts "/artifacts/shards/$shard"
          env:
            - {name: HOME, value: /tmp}
            # Only the scenarios whose names hold this.
            - {name: FILTER, value: ""}
          # Credentials, and any other variables.
          envFrom: [{secretRef: {name: gate, optional: true}}]
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: gate, mountPath: /gate}
            - {name: kube, mountPath: /kube}
            - {name: artifacts, mountPath: /artifacts}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: gate, configMap: {name: gate}}
        - {name: kube, configMap: {name: kubeconfig}}
        - {name: artifacts, persistentVolumeClaim: {claimName: artifacts}}
        - {name: tmp, emptyDir: {}}
