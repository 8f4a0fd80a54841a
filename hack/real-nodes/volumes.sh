#!/bin/sh
# volumes.sh FOLDER NAME: prints a default StorageClass and volumes for it, and makes their folders in FOLDER/NAME.
# Every Node must see FOLDER as /volumes. A volume then outlives its Node, as a cloud's would.
set -e
cat <<END
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: shared, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/no-provisioner
END
for n in $(seq 12); do
  install -d -m 777 "$1/$2/$n"
  cat <<END
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: shared-$n}
spec: {storageClassName: shared, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /volumes/$2/$n}}
END
done
