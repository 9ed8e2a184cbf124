# yaml-language-server: $schema=profile.schema.json
# The 27 Secrets that Karmada's manifests mount, under four CAs, and an identity for each member's agent.
apiVersion: certgen/v1
kind: Profile
name: karmada

vars:
  namespace: karmada-system
  clusterDomain: cluster.local
  # What the administrator and the members dial. Its host is added to the apiserver's certificate.
  apiserverUrl: https://karmada-apiserver.${namespace}.svc.${clusterDomain}:5443
  apiserverSans: []
  etcdSans: [] # with replicas: "*.etcd.karmada-system.svc.cluster.local"
  interpreterWebhookSans: []
  members: []
  key: ecdsa-p256
  validity: 5y
  agentValidity: 365d
  internalEtcd: true # false drops the etcd CA and its five Secrets

defaults: {cluster: karmada-host, namespace: "${namespace}", key: "${key}", validity: "${validity}"}

fleet:
  # Karmada makes the first an administrator. A member X-impersonator could read the token of member X.
  reservedNames: [rbac-generator, "*-impersonator"]
  maxNameLength: 48
  source: {cluster: karmada-apiserver, apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, pushField: spec.syncMode, pushValue: Push}

authorities:
  main: {cn: karmada, file: ca}
  etcd: {cn: karmada-etcd-ca, enabled: "${internalEtcd}"}
  front-proxy: {cn: karmada-front-proxy-ca}
  estimator: {cn: karmada-estimator-ca}

components:
  # Servers of the Karmada API. ${component} is the entry's name, and its Secret is ${component}-cert.
  karmada-aggregated-apiserver: &server
    role: server
    authority: main
    cn: system:karmada:${component}
    sans: ["${component}.${namespace}.svc", "${component}.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1]
  karmada-webhook: *server
  karmada-search: *server
  karmada-metrics-adapter: *server
  karmada-apiserver:
    <<: *server
    sans: ["${component}.${namespace}.svc", "${component}.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
           "${apiserverUrl:host}", "${apiserverSans}"]
  karmada-interpreter-webhook-example:
    <<: *server
    sans: ["${component}.${namespace}.svc", "${component}.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
           "${interpreterWebhookSans}"]

  # Its clients.
  kube-controller-manager-config: &config
    role: client
    authority: main
    cn: system:kube-controller-manager
    secret:
      name: ${component}
      template: kubeconfig
      dataKey: karmada.config
      context: karmada-apiserver
      server: https://karmada-apiserver.${namespace}.svc.${clusterDomain}:5443
      servedBy: karmada-apiserver
  karmada-controller-manager-config: &master {<<: *config, o: "system:masters", cn: "system:karmada:karmada-controller-manager"}
  karmada-aggregated-apiserver-config: {<<: *master, cn: "system:karmada:karmada-aggregated-apiserver"}
  karmada-scheduler-config: {<<: *master, cn: "system:karmada:karmada-scheduler"}
  karmada-descheduler-config: {<<: *master, cn: "system:karmada:karmada-descheduler"}
  karmada-metrics-adapter-config: {<<: *master, cn: "system:karmada:karmada-metrics-adapter"}
  karmada-search-config: {<<: *master, cn: "system:karmada:karmada-search"}
  karmada-webhook-config: {<<: *master, cn: "system:karmada:karmada-webhook"}
  karmada-interpreter-webhook-example-config: {<<: *master, cn: "system:karmada:karmada-interpreter-webhook-example"}

  admin: # in no Secret: --cert-dir writes client.crt, client.key and admin.kubeconfig
    role: client
    authority: main
    cn: system:admin
    o: system:masters
    secret: false
    file: client
    kubeconfig: &outside {context: karmada-apiserver, server: "${apiserverUrl}", servedBy: karmada-apiserver}
  agent: # one for each member, in that member's cluster
    each: members
    role: client
    authority: main
    cn: system:karmada:agent:${member}
    o: system:karmada:agents
    validity: ${agentValidity}
    secret: {<<: *outside, name: karmada-agent-config, template: kubeconfig, dataKey: karmada.config}

  etcd:
    role: peer # etcd dials itself with its server certificate
    authority: etcd
    cn: system:karmada:etcd-server
    sans: ["etcd.${namespace}.svc", "etcd.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
           "etcd-client.${namespace}.svc", "etcd-client.${namespace}.svc.${clusterDomain}", "${etcdSans}"]
  etcd-etcd-client: &etcd-client {role: client, authority: etcd, cn: "system:karmada:${component}"}
  karmada-apiserver-etcd-client: *etcd-client
  karmada-aggregated-apiserver-etcd-client: *etcd-client
  karmada-search-etcd-client: *etcd-client

  karmada-apiserver-front-proxy-client: {role: client, authority: front-proxy, cn: front-proxy-client}

  karmada-scheduler-estimator:
    <<: *server
    authority: estimator # all estimators mount one Secret; on its own CA the wildcard can pose as nothing else
    sans: ["*.${namespace}.svc", "*.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1]
  karmada-scheduler-scheduler-estimator-client: {role: client, authority: estimator, cn: "system:karmada:karmada-scheduler-grpc"}
  karmada-descheduler-scheduler-estimator-client: {role: client, authority: estimator, cn: "system:karmada:karmada-descheduler-grpc"}

keyPairs:
  service-account: {file: sa, cluster: karmada-apiserver}

secrets:
  kube-controller-manager-ca-cert: {ca: main} # it signs agents' requests
  karmada-apiserver-service-account-key-pair: {keyPair: service-account}
  kube-controller-manager-service-account-key-pair: {keyPair: service-account}

manifests:
  cluster-namespace: {enabled: "${members}", cluster: karmada-apiserver, namespace: karmada-cluster, template: namespace}
  agent-access: {each: members, cluster: karmada-apiserver, template: karmada/agent-access}

# Everything below is about the install's life. None of it changes what is issued.

caBundles: # where the main CA's certificate must go
  mutating: &bundle {authority: main, cluster: karmada-apiserver, kind: MutatingWebhookConfiguration, names: mutating-config}
  validating: {<<: *bundle, kind: ValidatingWebhookConfiguration, names: validating-config}
  apis:
    <<: *bundle
    kind: APIService
    names: [v1alpha1.cluster.karmada.io, v1alpha1.search.karmada.io, v1beta1.metrics.k8s.io,
            v1beta1.custom.metrics.k8s.io, v1beta2.custom.metrics.k8s.io]
  conversion: {<<: *bundle, kind: CustomResourceDefinition, names: [resourcebindings.work.karmada.io, clusterresourcebindings.work.karmada.io]}
  interpreter: {<<: *bundle, apiVersion: config.karmada.io/v1alpha1, kind: ResourceInterpreterWebhookConfiguration, names: examples}
  discovery: {<<: *bundle, kind: ConfigMap, namespace: kube-public, names: cluster-info}
  # The apiserver adds its CAs to these two entries, and never takes one out.
  clients: &published {<<: *bundle, kind: ConfigMap, namespace: kube-system, names: extension-apiserver-authentication, key: client-ca-file}
  proxies: {<<: *published, authority: front-proxy, key: requestheader-client-ca-file}

workloads: # by the base name of their command. What is not listed here is read only at start.
  etcd:
    service: the Karmada API
    dataFlag: --data-dir
    quorum: true
    serves: etcd
    port: 2379
    health: /health
    rereads: {etcd: certificate}
    ignores: {etcd-etcd-client: [certificate, trust]} # for etcdctl, which reads them at each call
  kube-apiserver:
    service: the Karmada API
    cluster: karmada-apiserver
    serves: karmada-apiserver
    port: 5443
    portFlag: --secure-port
    health: /readyz
    rereads:
      karmada-apiserver: [certificate, trust]
      karmada-apiserver-front-proxy-client: [certificate, trust]
      karmada-apiserver-etcd-client: certificate
  # These four listen on the pod's address alone, where certgen cannot look. Their kubeconfigs are read only at start.
  karmada-aggregated-apiserver:
    service: Karmada's Cluster API
    rereads: {karmada-aggregated-apiserver: certificate, karmada-aggregated-apiserver-etcd-client: certificate}
  karmada-search:
    service: Karmada's search API
    rereads: {karmada-search: certificate, karmada-search-etcd-client: certificate}
  karmada-metrics-adapter: {service: Karmada's metrics API, rereads: {karmada-metrics-adapter: certificate}}
  karmada-webhook: {service: writes of Karmada's own resources, rereads: {karmada-webhook: certificate}}

adopt: # the v1.11 script, Helm, the operator and karmadactl init
  secrets: [kubeconfig, webhook-cert, karmada-kubeconfig]
  from: # the data keys that served each entry there; the first pattern that fits, and the first key that is found
    etcd: [etcd-server.crt, karmada.crt]
    "*-etcd-client": [etcd-client.crt, karmada.crt]
    "*-front-proxy-client": front-proxy-client.crt
    "*-estimator*": []
    karmada-apiserver: [apiserver.crt, karmada.crt]
    service-account: karmada.key
    "*": karmada.crt

access: # each server, and the callers that it is meant for
  etcd: {authority: etcd, component: etcd, callers: [etcd, "*-etcd-client"]}
  apiserver: {authority: main, component: karmada-apiserver, callers: ["*-config", admin, agent], tokens: service-account}
  front-proxy:
    authority: front-proxy
    component: karmada-apiserver-front-proxy-client # the apiserver reads this CA from its client's Secret
    callers: karmada-apiserver-front-proxy-client
    names: front-proxy-client
  estimator: {authority: estimator, component: karmada-scheduler-estimator, callers: "*-estimator-client", formerly: [server-ca.crt, ca.crt]}

accept: # what audit finds here, and why it stays
  masters:
    rule: system-masters
    components: ["karmada-*-config", admin]
    reason: Karmada ships no roles for its own components.
  estimator-wildcard:
    rule: wildcard-san
    components: karmada-scheduler-estimator
    reason: Every member's estimator mounts this one Secret, and its CA is trusted for nothing else.
  signer:
    rule: ca-key-exposed
    secrets: kube-controller-manager-ca-cert
    reason: kube-controller-manager mounts it to sign agents' requests.
  etcd-peer: {rule: dual-use, components: etcd, reason: etcd dials itself with its server certificate.}

enrollment: # members that hold their own key: certgen token, join and approve
  cluster: karmada-apiserver
  component: agent
  server: ${apiserverUrl}
  group: system:bootstrappers:karmada:default-cluster-token
  memberGroup: system:bootstrappers:karmada:member
  template: karmada/bootstrap

approval:
  clusteragent: &agents
    cluster: karmada-apiserver
    signer: kubernetes.io/kube-apiserver-client
    role: client
    cn: system:karmada:agent:*
    o: system:karmada:agents
    member: true
    permission: clusteragent
  selfclusteragent: {<<: *agents, self: true, permission: selfclusteragent}
