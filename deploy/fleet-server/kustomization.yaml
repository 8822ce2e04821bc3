# A fleet's server, with network boot and DHCP. docs/containers.md says what to create beside it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - state.yaml
  - server.yaml
images:
  # Build it from the Containerfile with `--target fleet`, push it, and set newName here.
  - name: machine-config-server-fleet
    newTag: 0.1.0
