# yaml-language-server: $schema=profile.schema.json
# An Istio mesh: a CA for each cluster, under one root.
#   certgen apply --profile istio.yaml --set members=east,west
apiVersion: certgen/v1
kind: Profile
name: istio

vars:
  members: [] # the clusters, each by the name of its context
  namespace: istio-system
  trustDomain: cluster.local
  key: ecdsa-p256
  validity: 3y # of each cluster's CA
  rootValidity: 10y
  keyStore: none # or the URI of a store in which the root's key is made
  signedBy: none # or "request:" or vaultpki://MOUNT, to have the root signed by your company's
  # The labels of the pods that get their certificates from istiod: sidecars, gateways and waypoints, and ztunnel.
  meshedLabels: [service.istio.io/canonical-name, app=ztunnel]

defaults: {namespace: "${namespace}", key: "${key}"}

authorities:
  root: {cn: Root CA, o: Istio, validity: "${rootValidity}", keyStore: "${keyStore}", signedBy: "${signedBy}"}
  cluster:
    each: members
    signedBy: root
    cn: Intermediate CA ${member}
    o: Istio
    validity: ${validity}
    sans: istiod.${namespace}.svc
    signs: ["spiffe://${trustDomain}/ns/default/sa/default", "istiod.${namespace}.svc"]

secrets:
  # istiod mounts it, and restarts for each change: nothing outside shows whether it has reread the files.
  cacerts: {each: members, ca: cluster, template: istio/cacerts, meshed: "${meshedLabels}"}

accept:
  signer: {rule: ca-key-exposed, secrets: cacerts, reason: istiod signs its own cluster's workloads with it.}
