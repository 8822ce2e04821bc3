# It holds the CA, the machines' records and the images. SQLite needs a block device or a local disk, and not NFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: state, namespace: fleet}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
