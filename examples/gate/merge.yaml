# Merges the shards when their Job has ended. This Job's result is the gate's.
apiVersion: batch/v1
kind: Job
metadata:
  name: merge
  namespace: capi-gate
spec:
  backoffLimit: 0
  template:
    spec:
      automountServiceAccountToken: false
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: harness
          image: capi-harness:gate
          command: [capi-harness, report, /artifacts/shards, --artifacts, /artifacts/report]
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: artifacts, mountPath: /artifacts}]
      volumes: [{name: artifacts, persistentVolumeClaim: {claimName: artifacts}}]
