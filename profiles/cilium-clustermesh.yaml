# yaml-language-server: $schema=profile.schema.json
# Cilium ClusterMesh, with the CA's key in no cluster.
#   certgen apply --profile cilium-clustermesh.yaml --set members=east,west
apiVersion: certgen/v1
kind: Profile
name: cilium-clustermesh

vars:
  members: [] # the clusters, each by its cluster.name, which is also the name of its context unless it says otherwise
  namespace: kube-system
  # The chart's clustermesh.apiserver.tls.authMode. Only with cluster does each log in under its own name.
  authMode: cluster # or migration or legacy
  serverSans: [] # further names at which a cluster's etcd is dialled. A member can have its own
  key: ecdsa-p256
  validity: 1y
  caValidity: 10y
  keyStore: none # or the URI of a store in which the CA's key is made
  signedBy: none # or "request:" or vaultpki://MOUNT, to have the CA signed by your company's

derived:
  hasOwnNames: true
  sharesName: false

variants:
  authMode: {cluster: {}, migration: &shared {hasOwnNames: false, sharesName: true}, legacy: *shared}

defaults: {namespace: "${namespace}", key: "${key}", validity: "${validity}"}

authorities:
  mesh: {cn: Cilium ClusterMesh CA, validity: "${caValidity}", keyStore: "${keyStore}", signedBy: "${signedBy}"}

components:
  server:
    each: members
    role: server
    authority: mesh
    cn: clustermesh-apiserver.cilium.io
    sans: [clustermesh-apiserver.cilium.io, "*.mesh.cilium.io", "clustermesh-apiserver.${namespace}.svc", 127.0.0.1, "::1", "${serverSans}"]
    secret: &own {name: "clustermesh-apiserver-${component}-cert"}
  admin: &client {each: members, role: client, authority: mesh, cn: "${component}-${member}", secret: *own}
  local: *client
  remote: {<<: *client, enabled: "${hasOwnNames}"}
  shared-remote: {<<: *client, cn: remote, secret: {name: clustermesh-apiserver-remote-cert}, enabled: "${sharesName}"}

# clustermesh-apiserver restarts for each change, and the agents and the operator when the CAs change.
workloads:
  cilium-agent:
    rereads: {local: certificate, remote: certificate, shared-remote: certificate}

accept:
  wildcard: {rule: wildcard-san, components: server, reason: Cilium dials each cluster as NAME.mesh.cilium.io.}
