# yaml-language-server: $schema=profile.schema.json
# A Linkerd mesh: an issuer for each cluster, under one root.
#   certgen apply --profile linkerd.yaml --set members=east,west
apiVersion: certgen/v1
kind: Profile
name: linkerd

vars:
  members: [] # the clusters, each by the name of its context
  namespace: linkerd
  trustDomain: cluster.local
  scheme: kubernetes.io/tls # the chart's identity.issuer.scheme, or linkerd.io/tls
  validity: 1y # of each cluster's issuer
  rootValidity: 10y
  keyStore: none # or the URI of a store in which the root's key is made
  signedBy: none # or "request:" or vaultpki://MOUNT, to have the root signed by your company's
  meshedLabels: [linkerd.io/control-plane-ns] # of the pods that have a proxy

derived:
  issuerTemplate: linkerd/issuer

variants:
  scheme: {kubernetes.io/tls: {}, linkerd.io/tls: {issuerTemplate: linkerd/issuer-pem}}

defaults: {namespace: "${namespace}", key: ecdsa-p256} # its proxies take no other

authorities:
  root: {cn: "root.${namespace}.${trustDomain}", validity: "${rootValidity}", keyStore: "${keyStore}", signedBy: "${signedBy}"}
  cluster:
    each: members
    signedBy: root
    cn: identity.${namespace}.${trustDomain}
    validity: ${validity}
    signs: default.default.serviceaccount.identity.${namespace}.${trustDomain}

secrets:
  linkerd-identity-issuer: {each: members, ca: cluster, template: "${issuerTemplate}", meshed: "${meshedLabels}"}

manifests:
  # Every proxy is given these when its pod is made, and keeps them.
  linkerd-identity-trust-roots: {each: members, trust: cluster, template: linkerd/trust-roots, meshed: "${meshedLabels}"}

accept:
  signer: {rule: ca-key-exposed, secrets: linkerd-identity-issuer, reason: Linkerd signs its own cluster's proxies with it.}
