# yaml-language-server: $schema=profile.schema.json
# A Karmada control plane and its members' agents.
# It gives the 27 Secrets that Karmada's manifests mount, under four CAs.
apiVersion: certgen/v1
kind: Profile
name: karmada

vars:
  installer: script # or helm, operator or init
  instance: karmada # the Helm release, or the operator's Karmada resource
  namespace: karmada-system
  clusterDomain: cluster.local
  # What the administrator and the members dial. Its host is added to the apiserver's certificate.
  apiserverUrl: https://${prefix}-apiserver.${namespace}.svc.${clusterDomain}:5443
  apiserverSans: []
  etcdSans: [] # with replicas: "*.etcd.karmada-system.svc.cluster.local"
  interpreterWebhookSans: []
  members: []
  key: ecdsa-p256
  validity: 5y
  agentValidity: 365d
  estimatorValidity: ${validity} # the estimators and the schedulers restart for each new one of these
  reload: false # true has each component reread its renewed certificate, with no restart
  internalEtcd: true # false drops the etcd CA and its five Secrets
  keyStore: none # or the URI of a store in which the CAs' keys are made, such as hashivault://transit
  csrSigner: controller-manager # or certgen, which signs agents' requests itself, so that no Secret holds a CA's key
  notRewired: [] # workloads to leave on the installer's Secrets
  # How the installer's workloads are kept on their own Secrets. certgen migrate sets the first three.
  rewireBy: none # or policy, webhook, renderer or patch
  policyVersion: v1 # of the host's MutatingAdmissionPolicy API
  rewireGuard: true # false if the host has no ValidatingAdmissionPolicy
  rewireWebhookUrl: https://certgen.certgen.svc:9443

# Those are all the settings. To change anything below, extend this profile: certgen init --extends karmada.yaml

derived:
  # These follow from the installer. Each one's own values are under migration.installers.
  prefix: karmada # of the Services' names
  etcdService: etcd
  etcdMembers: []
  apiNamespace: ${namespace} # where the Karmada API takes the aggregated APIs' Services to be
  secretPrefix: ""
  sharedSecrets: [karmada-cert-secret, webhook-cert] # those of the v1.11 script
  sharedKubeconfigs: [kubeconfig]
  sharedKubeconfigKey: kubeconfig
  installerJobs: false
  # These follow from rewireBy and csrSigner.
  servesWebhook: false
  managerSigns: true
  certgenSigns: false
  signingFlags: []

variants:
  csrSigner:
    controller-manager: {}
    certgen: {managerSigns: false, certgenSigns: true, signingFlags: [--cluster-signing-cert-file, --cluster-signing-key-file]}
  rewireBy: {none: {}, pending: {}, policy: {}, renderer: {}, patch: {}, webhook: {servesWebhook: true}}

defaults: {cluster: karmada-host, namespace: "${namespace}", key: "${key}", validity: "${validity}"}

fleet:
  # Karmada makes the first an administrator. A member X-impersonator could read the token of member X.
  reservedNames: [rbac-generator, "*-impersonator"]
  maxNameLength: 48
  source:
    {cluster: karmada-apiserver, apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, pushField: spec.syncMode, pushValue: Push,
     endpointField: spec.apiEndpoint, proxyField: spec.proxyURL, proxyHeaderField: spec.proxyHeader,
     insecureField: spec.insecureSkipTLSVerification, tokenFields: [spec.secretRef, spec.impersonatorSecretRef]}

authorities:
  main: {cn: karmada, file: ca, keyStore: "${keyStore}"}
  etcd: {cn: karmada-etcd-ca, keyStore: "${keyStore}", enabled: "${internalEtcd}"}
  front-proxy: {cn: karmada-front-proxy-ca, keyStore: "${keyStore}"}
  estimator: {cn: karmada-estimator-ca, keyStore: "${keyStore}"}
  rewiring: {cn: certgen-rewiring-ca, keyStore: "${keyStore}", enabled: "${servesWebhook}"}

components:
  # Servers of the Karmada API. ${component} is the entry's name.
  karmada-aggregated-apiserver: &server
    role: server
    authority: main
    cn: system:karmada:${component}
    secret: &own {name: "${secretPrefix}${component}-cert"}
    sans: ["${prefix}-aggregated-apiserver.${namespace}.svc", "${prefix}-aggregated-apiserver.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
           "${prefix}-aggregated-apiserver.${apiNamespace}.svc"]
  karmada-webhook:
    <<: *server
    sans: ["${prefix}-webhook.${namespace}.svc", "${prefix}-webhook.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1]
  karmada-search:
    <<: *server
    sans: ["${prefix}-search.${namespace}.svc", "${prefix}-search.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
           "${prefix}-search.${apiNamespace}.svc"]
  karmada-metrics-adapter:
    <<: *server
    sans: ["${prefix}-metrics-adapter.${namespace}.svc", "${prefix}-metrics-adapter.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
           "${prefix}-metrics-adapter.${apiNamespace}.svc"]
  karmada-apiserver:
    <<: *server
    sans: ["${prefix}-apiserver.${namespace}.svc", "${prefix}-apiserver.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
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
      name: ${secretPrefix}${component}
      template: kubeconfig
      dataKey: karmada.config
      reload: ${reload}
      context: karmada-apiserver
      server: https://${prefix}-apiserver.${namespace}.svc.${clusterDomain}:5443
      servedBy: karmada-apiserver
  karmada-controller-manager-config: &master {<<: *config, o: "system:masters", cn: "system:karmada:karmada-controller-manager"}
  karmada-aggregated-apiserver-config: {<<: *master, cn: "system:karmada:karmada-aggregated-apiserver"}
  karmada-scheduler-config: {<<: *master, cn: "system:karmada:karmada-scheduler"}
  karmada-descheduler-config: {<<: *master, cn: "system:karmada:karmada-descheduler"}
  karmada-metrics-adapter-config: {<<: *master, cn: "system:karmada:karmada-metrics-adapter"}
  karmada-search-config: {<<: *master, cn: "system:karmada:karmada-search"}
  karmada-webhook-config: {<<: *master, cn: "system:karmada:karmada-webhook"}
  karmada-interpreter-webhook-example-config: {<<: *master, cn: "system:karmada:karmada-interpreter-webhook-example"}
  installer-jobs-config: {<<: *master, cn: "system:karmada:installer", enabled: "${installerJobs}"} # they install CRDs and RBAC

  admin: # in no Secret: --cert-dir writes client.crt, client.key and admin.kubeconfig
    role: client
    authority: main
    cn: system:admin
    o: system:masters
    secret: false
    file: client
    kubeconfig: &outside {context: karmada-apiserver, server: "${apiserverUrl}", servedBy: karmada-apiserver}
  signer: # certgen itself, where it signs requests. It takes this straight from state.
    {role: client, authority: main, cn: "certgen:signer", secret: false, kubeconfig: *outside, enabled: "${certgenSigns}"}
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
    secret: *own
    sans: ["${etcdService}.${namespace}.svc", "${etcdService}.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
           "${etcdService}-client.${namespace}.svc", "${etcdService}-client.${namespace}.svc.${clusterDomain}", "${etcdSans}", "${etcdMembers}"]
  etcd-etcd-client: &etcd-client {role: client, authority: etcd, cn: "system:karmada:${component}", secret: *own}
  karmada-apiserver-etcd-client: *etcd-client
  karmada-aggregated-apiserver-etcd-client: *etcd-client
  karmada-search-etcd-client: *etcd-client

  karmada-apiserver-front-proxy-client: {role: client, authority: front-proxy, cn: front-proxy-client, secret: *own}

  karmada-scheduler-estimator:
    <<: *server
    authority: estimator # all estimators mount one Secret; on its own CA the wildcard can pose as nothing else
    validity: ${estimatorValidity}
    sans: ["*.${namespace}.svc", "*.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1]
  karmada-scheduler-scheduler-estimator-client: &grpc
    {role: client, authority: estimator, cn: "system:karmada:karmada-scheduler-grpc", validity: "${estimatorValidity}", secret: *own}
  karmada-descheduler-scheduler-estimator-client: {<<: *grpc, cn: "system:karmada:karmada-descheduler-grpc"}

  # apply --watch serves this one straight from state.
  rewiring-webhook: {role: server, authority: rewiring, cn: certgen-rewiring, sans: "${rewireWebhookUrl:host}", secret: false}

keyPairs:
  service-account: {file: sa, cluster: karmada-apiserver}

secrets:
  kube-controller-manager-ca-cert: {ca: main, withKey: "${managerSigns}", name: "${secretPrefix}${component}"} # for agents' requests
  karmada-apiserver-service-account-key-pair: {keyPair: service-account, name: "${secretPrefix}${component}"}
  kube-controller-manager-service-account-key-pair: {keyPair: service-account, name: "${secretPrefix}${component}"}

manifests:
  cluster-namespace: {enabled: "${members}", cluster: karmada-apiserver, namespace: karmada-cluster, template: namespace}
  agent-access: {each: members, cluster: karmada-apiserver, template: karmada/agent-access}
  signer-access: {enabled: "${certgenSigns}", cluster: karmada-apiserver, template: karmada/signer}

# Everything below is about the install's life. Of it, only the installers' vars change what is issued.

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

workloads: # by the base name of their command. What is not listed here is read only at start,
  # and so is a kubeconfig that embeds its certificate.
  etcd:
    service: the Karmada API
    dataFlag: --data-dir
    dataEnv: ETCD_DATA_DIR
    quorum: true
    serves: etcd
    port: 2379
    health: /health
    rereads: {etcd: certificate}
    ignores: {etcd-etcd-client: [certificate, trust]} # for etcdctl, which reads them at each call
    flags:
      --cert-file: etcd/tls.crt
      --key-file: etcd/tls.key
      --trusted-ca-file: etcd/ca.crt
      --peer-cert-file: etcd/tls.crt
      --peer-key-file: etcd/tls.key
      --peer-trusted-ca-file: etcd/ca.crt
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
    flags:
      --tls-cert-file: karmada-apiserver/tls.crt
      --tls-private-key-file: karmada-apiserver/tls.key
      --client-ca-file: karmada-apiserver/ca.crt
      --etcd-cafile: karmada-apiserver-etcd-client/ca.crt
      --etcd-certfile: karmada-apiserver-etcd-client/tls.crt
      --etcd-keyfile: karmada-apiserver-etcd-client/tls.key
      --proxy-client-cert-file: karmada-apiserver-front-proxy-client/tls.crt
      --proxy-client-key-file: karmada-apiserver-front-proxy-client/tls.key
      --requestheader-client-ca-file: karmada-apiserver-front-proxy-client/ca.crt
      # Older installers set these two. Karmada has no kubelets, so they get a certificate that opens nothing.
      --kubelet-client-certificate: karmada-apiserver/tls.crt
      --kubelet-client-key: karmada-apiserver/tls.key
      --service-account-key-file: karmada-apiserver-service-account-key-pair/sa.pub
      --service-account-signing-key-file: karmada-apiserver-service-account-key-pair/sa.key
  # These four listen on the pod's address alone, where certgen cannot look.
  karmada-aggregated-apiserver:
    service: Karmada's Cluster API
    rereads: {karmada-aggregated-apiserver: certificate, karmada-aggregated-apiserver-etcd-client: certificate, karmada-aggregated-apiserver-config: certificate}
    kubeconfig: karmada-aggregated-apiserver-config
    flags:
      --tls-cert-file: karmada-aggregated-apiserver/tls.crt
      --tls-private-key-file: karmada-aggregated-apiserver/tls.key
      --client-ca-file: karmada-aggregated-apiserver/ca.crt
      --etcd-cafile: karmada-aggregated-apiserver-etcd-client/ca.crt
      --etcd-certfile: karmada-aggregated-apiserver-etcd-client/tls.crt
      --etcd-keyfile: karmada-aggregated-apiserver-etcd-client/tls.key
  karmada-search:
    service: Karmada's search API
    rereads: {karmada-search: certificate, karmada-search-etcd-client: certificate, karmada-search-config: certificate}
    kubeconfig: karmada-search-config
    flags:
      --tls-cert-file: karmada-search/tls.crt
      --tls-private-key-file: karmada-search/tls.key
      --client-ca-file: karmada-search/ca.crt
      --etcd-cafile: karmada-search-etcd-client/ca.crt
      --etcd-certfile: karmada-search-etcd-client/tls.crt
      --etcd-keyfile: karmada-search-etcd-client/tls.key
  karmada-metrics-adapter:
    service: Karmada's metrics API
    rereads: {karmada-metrics-adapter: certificate, karmada-metrics-adapter-config: certificate}
    kubeconfig: karmada-metrics-adapter-config
    flags:
      --tls-cert-file: karmada-metrics-adapter/tls.crt
      --tls-private-key-file: karmada-metrics-adapter/tls.key
      --client-ca-file: karmada-metrics-adapter/ca.crt
  karmada-webhook:
    service: writes of Karmada's own resources
    rereads: {karmada-webhook: certificate, karmada-webhook-config: certificate}
    kubeconfig: karmada-webhook-config
    flags: {--cert-dir: karmada-webhook/}

  kube-controller-manager:
    rereads: {kube-controller-manager-config: certificate}
    kubeconfig: kube-controller-manager-config
    dropFlags: ${signingFlags}
    flags:
      --client-ca-file: kube-controller-manager-ca-cert/tls.crt
      --root-ca-file: kube-controller-manager-ca-cert/tls.crt
      --cluster-signing-cert-file: kube-controller-manager-ca-cert/tls.crt
      --cluster-signing-key-file: kube-controller-manager-ca-cert/tls.key
      --service-account-private-key-file: kube-controller-manager-service-account-key-pair/sa.key
  karmada-controller-manager:
    rereads: {karmada-controller-manager-config: certificate}
    kubeconfig: karmada-controller-manager-config
  karmada-scheduler:
    rereads: {karmada-scheduler-config: certificate}
    kubeconfig: karmada-scheduler-config
    flags:
      --scheduler-estimator-ca-file: karmada-scheduler-scheduler-estimator-client/ca.crt
      --scheduler-estimator-cert-file: karmada-scheduler-scheduler-estimator-client/tls.crt
      --scheduler-estimator-key-file: karmada-scheduler-scheduler-estimator-client/tls.key
  karmada-descheduler:
    rereads: {karmada-descheduler-config: certificate}
    kubeconfig: karmada-descheduler-config
    flags:
      --scheduler-estimator-ca-file: karmada-descheduler-scheduler-estimator-client/ca.crt
      --scheduler-estimator-cert-file: karmada-descheduler-scheduler-estimator-client/tls.crt
      --scheduler-estimator-key-file: karmada-descheduler-scheduler-estimator-client/tls.key
  karmada-scheduler-estimator:
    flags:
      --grpc-auth-cert-file: karmada-scheduler-estimator/tls.crt
      --grpc-auth-key-file: karmada-scheduler-estimator/tls.key
      --grpc-client-ca-file: karmada-scheduler-estimator/ca.crt
  karmada-agent: {kubeconfig: agent}

rewiring: # certgen rewire moves workloads off these, and onto the Secrets that their flags are given above
  secrets: ${sharedSecrets}
  kubeconfigs: ${sharedKubeconfigs}
  kubeconfigKey: ${sharedKubeconfigKey}
  jobs: installer-jobs-config
  carry: ${secretPrefix}carried-over # an external etcd's files, where the installer put them among its own
  except: ${notRewired}
  by: ${rewireBy}
  policyVersion: ${policyVersion}
  guard: ${rewireGuard}
  webhook: {url: "${rewireWebhookUrl}", component: rewiring-webhook}

migration: # what certgen migrate needs to know
  installer: ${installer}
  administrator: admin
  admits: {apiVersion: policy.karmada.io/v1alpha1, kind: ClusterPropagationPolicy}
  optional: {etcd: internalEtcd}
  vars: {installer: installer, instance: instance, namespace: namespace, domain: clusterDomain, address: apiserverUrl,
         serviceNamespace: apiNamespace, way: rewireBy, policyVersion: policyVersion, guard: rewireGuard,
         webhookUrl: rewireWebhookUrl, except: notRewired}
  installers: # all that is known of each. migrate takes the first that fits
    operator:
      vars:
        prefix: ${instance:with karmada}
        etcdService: ${prefix}-etcd
        apiNamespace: karmada-system
        secretPrefix: certgen-${instance}-
        sharedSecrets: ["${prefix}-cert", "${prefix}-etcd-cert", "${prefix}-webhook-cert"]
        sharedKubeconfigs: ["${prefix}-aggregated-apiserver-config", "${prefix}-controller-manager-config", "${prefix}-webhook-config",
                            "${prefix}-kube-controller-manager-config", "${prefix}-scheduler-config", "${prefix}-descheduler-config",
                            "${prefix}-metrics-adapter-config", "${prefix}-search-config"]
        sharedKubeconfigKey: karmada.config
      labels: {app.kubernetes.io/managed-by: karmada-operator}
      instanceLabel: app.kubernetes.io/instance
      ways: [policy, webhook]
      install: Create the Karmada resource ${instance} in ${namespace}, with etcd on a volumeClaim or a hostPath.
      keeps:
        cert: # it signs its own administrator with this CA, and panics if one of the other pairs is missing
          name: ${prefix}-cert
          seed: true
          trust: {ca.crt: main}
          key: {ca.key: main}
          empty: [karmada.crt, karmada.key, etcd-ca.crt, etcd-ca.key, etcd-server.crt, etcd-server.key, etcd-client.crt, etcd-client.key]
        etcd:
          name: ${prefix}-etcd-cert
          empty: [etcd-ca.crt, etcd-ca.key, etcd-server.crt, etcd-server.key, etcd-client.crt, etcd-client.key]
        admin: {name: "${prefix}-admin-config", kubeconfig: {karmada.config: admin}}
    helm:
      vars:
        prefix: ${instance}
        apiNamespace: karmada-system # the chart's systemNamespace
        secretPrefix: certgen-${instance}-
        sharedSecrets: ["${prefix}-cert", "${prefix}-webhook-cert"]
        sharedKubeconfigs: ["${prefix}-kubeconfig"]
        installerJobs: true
      dataKey: server-ca.crt
      instanceSuffix: -apiserver
      ways: [policy, renderer]
      install: helm install ${instance} CHART -n ${namespace} --set certs.mode=custom --set-file certs.custom.caCrt=CERT_DIR/ca.crt
      leaves:
        labels: {app.kubernetes.io/managed-by: Helm}
        advice: >-
          Helm writes it from the values under certs.custom. Give the next upgrade
          --set-file certs.custom.caCrt=CERT_DIR/ca.crt, and take the other six out of your values.
      keeps:
        cert: {name: "${prefix}-cert", trust: {server-ca.crt: main}} # each upgrade fills the caBundles from it
        admin: {name: "${prefix}-kubeconfig", kubeconfig: {kubeconfig: admin}} # where people fetch their own
    init:
      vars:
        etcdMembers: ["etcd-0.etcd.${namespace}.svc.${clusterDomain}"] # it dials each member by name
        secretPrefix: certgen-${instance}-
        sharedSecrets: [karmada-cert, etcd-cert, karmada-webhook-cert]
        sharedKubeconfigs: [karmada-aggregated-apiserver-config, karmada-controller-manager-config, karmada-webhook-config,
                            kube-controller-manager-config, karmada-scheduler-config, karmada-descheduler-config,
                            karmada-metrics-adapter-config, karmada-search-config]
        sharedKubeconfigKey: karmada.config
      dataKey: ca.crt
      ways: [policy, patch]
      keeps:
        cert: {name: karmada-cert, trust: {ca.crt: main}} # addons enable fills caBundles from it
        # addons enable refuses to go on unless these exist
        search: {name: karmada-search-config, empty: [karmada.config]}
        descheduler: {name: karmada-descheduler-config, empty: [karmada.config]}
        metrics-adapter: {name: karmada-metrics-adapter-config, empty: [karmada.config]}
    script:
      vars: {}
      ways: [patch]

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
  apiserver: {authority: main, component: karmada-apiserver, callers: ["*-config", admin, agent, signer], tokens: service-account}
  front-proxy:
    authority: front-proxy
    component: karmada-apiserver-front-proxy-client # the apiserver reads this CA from its client's Secret
    callers: karmada-apiserver-front-proxy-client
    names: front-proxy-client
  estimator: {authority: estimator, component: karmada-scheduler-estimator, callers: "*-estimator-client", formerly: [server-ca.crt, ca.crt]}

accept: # what audit finds here, and why it stays
  masters:
    rule: system-masters
    components: ["karmada-*-config", installer-jobs-config, admin]
    reason: Karmada ships no roles for its own components.
  estimator-wildcard:
    rule: wildcard-san
    components: karmada-scheduler-estimator
    reason: Every member's estimator mounts this one Secret, and its CA is trusted for nothing else.
  signer:
    rule: ca-key-exposed
    secrets: ${secretPrefix}kube-controller-manager-ca-cert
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

signers: # in kube-controller-manager's place
  clients: {enabled: "${certgenSigns}", cluster: karmada-apiserver, signer: kubernetes.io/kube-apiserver-client, authority: main, identity: signer}
