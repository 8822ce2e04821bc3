- op: replace
  path: /spec/template/spec/containers/0/args
  value:
    - start
    # Set this to: oc get infrastructure cluster -o jsonpath='{.status.apiServerInternalURI}'
    - --apiserver-url=https://api-int.example.com:6443
    # OpenShift's host port registry leaves this port free; 22625 belongs to the internal release registry.
    # OpenShift keeps pods away from 22623 and 22624 only. See docs/deployment.md before opening another port.
    - --secure-port=22630
    - --insecure-port=off
    - --admin-address=[$(POD_IP)]:22680
    - --log-format=json
- op: replace
  path: /spec/template/spec/containers/0/ports
  value:
    - {name: https, containerPort: 22630}
    - {name: admin, containerPort: 22680}
# Clusters that were installed long ago have only this label.
- op: replace
  path: /spec/template/spec/nodeSelector
  value: {node-role.kubernetes.io/master: ""}
