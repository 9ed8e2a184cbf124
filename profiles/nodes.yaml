# yaml-language-server: $schema=profile.schema.json
# Approval rules for kubelets' certificate requests.
#   certgen approve --profile nodes.yaml --watch
# Each requester needs create on certificatesigningrequests/PERMISSION. Kubernetes has roles for the first two only.
apiVersion: certgen/v1
kind: Profile
name: nodes

authorities:
  kubelets: {signer: {name: kubernetes.io/kube-apiserver-client-kubelet}}

approval:
  nodeclient: &node
    signer: kubernetes.io/kube-apiserver-client-kubelet
    role: client
    cn: system:node:*
    o: system:nodes
    permission: nodeclient
  selfnodeclient: {<<: *node, self: true, permission: selfnodeclient}
  selfnodeserver: {<<: *node, signer: kubernetes.io/kubelet-serving, role: server, self: true, nodeAddresses: true, permission: selfnodeserver}
