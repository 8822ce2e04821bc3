apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - hostconfig-crd.yaml
  - server-rbac.yaml
  - server.yaml
  - pointer-sync-rbac.yaml
  - pointer-sync.yaml
images:
  # Build it from the Containerfile, push it, and set newName here.
  - name: machine-config-server
    newTag: 0.1.0
