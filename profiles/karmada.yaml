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
  agents: [] # more members, whose agents a rotation has found and moved
  # For an agent on a member whose API certgen has never reached. A member can have its own of these three.
  agentServer: "" # the address that it dials
  agentSecret: "" # register, chart, script or NAMESPACE/SECRET/KEY; by default certgen asks the agent
  agentContext: "" # its --karmada-context, if it has that flag
  agentRefresh: 90s # how long a member's kubelet takes to refresh a Secret's volume
  clients: [] # other workloads on the installer's kubeconfig, such as a dashboard. Each gets a user of its own
  clientRole: cluster-admin # the ClusterRole of those users
  dailyAdmin: false # true gives an administrator who can be revoked. A new migration under Helm sets it
  key: ecdsa-p256
  validity: 5y
  agentValidity: 365d
  estimatorValidity: ${validity} # the estimators and the schedulers restart for each new one of these
  reload: false # true has each component reread its renewed certificate, with no restart
  internalEtcd: true # false drops the etcd CA and its five Secrets
  keyStore: none # or the URI of a store in which the CAs' keys are made, such as hashivault://transit
  signedBy: none # or "request:" or vaultpki://MOUNT, to have the CAs signed by your company's
  caValidity: 10y
  rootInKubeconfigs: false # true has people's kubeconfigs trust that root too, as Python and Node need
  csrSigner: controller-manager # or certgen, which signs agents' requests itself, so that no Secret holds a CA's key
  restartForTokens: true # false if Karmada is later than v1.18, and so rereads a push member's token
  notRewired: [] # workloads to leave on the installer's Secrets
  # How the installer's workloads are kept on their own Secrets. certgen migrate sets the first four.
  managedBy: none # or argocd or flux
  rewireBy: none # or policy, webhook, renderer, kustomize or patch
  policyVersion: v1 # of the host's MutatingAdmissionPolicy API
  rewireGuard: true # false if the host has no ValidatingAdmissionPolicy
  rewireWebhookUrl: https://certgen.certgen.svc:9443

# Those are all the settings, beside the list users, which every profile has.
# To change anything below, extend this profile: certgen init --extends karmada.yaml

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
  caJobs: [] # the installer's Jobs that make new CAs
  # certgen migrate finds these in the install.
  otherKubeconfigs: []
  kubeconfigContext: karmada-apiserver
  aggregatedSans: []
  webhookSans: []
  searchSans: []
  metricsAdapterSans: []
  sharesCertificate: false
  # These follow from dailyAdmin, managedBy, rewireBy and csrSigner.
  keptAdmin: admin
  skippedJobs: []
  servesWebhook: false
  managerSigns: true
  certgenSigns: false
  signingFlags: []

variants:
  dailyAdmin: {"false": {}, "true": {keptAdmin: daily-admin}}
  csrSigner:
    controller-manager: {}
    certgen: {managerSigns: false, certgenSigns: true, signingFlags: [--cluster-signing-cert-file, --cluster-signing-key-file]}
  rewireBy: {none: {}, pending: {}, undoing: {}, undone: {}, policy: {}, renderer: {}, kustomize: {}, patch: {}, webhook: {servesWebhook: true}}
  managedBy: {none: {}, flux: {}, argocd: {skippedJobs: ["${caJobs}"]}} # Argo CD runs a chart's install hooks at every sync

defaults: {cluster: karmada-host, namespace: "${namespace}", key: "${key}", validity: "${validity}"}

fleet:
  # Karmada makes the first an administrator. A member X-impersonator could read the token of member X.
  reservedNames: [rbac-generator, "*-impersonator"]
  maxNameLength: 48
  source:
    {cluster: karmada-apiserver, apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, pushField: spec.syncMode, pushValue: Push,
     endpointField: spec.apiEndpoint, proxyField: spec.proxyURL, proxyHeaderField: spec.proxyHeader,
     insecureField: spec.insecureSkipTLSVerification, tokenFields: [spec.secretRef, spec.impersonatorSecretRef],
     versionField: status.kubernetesVersion}
  leftovers: >-
    Its Cluster, the two tokens of that and its agent remain, and hold up no rotation. To end the tokens and the agent, delete
    the namespace karmada-cluster and the agent's Deployment and Secret on the member. Its workloads stay there. Then, in the
    Karmada API: kubectl delete cluster MEMBER. See "Remove one" in docs/how-to/add-a-member.md.
  agents:
    var: agents
    component: agent
    program: karmada-agent
    flags: {member: --cluster-name, kubeconfig: --karmada-kubeconfig, context: --karmada-context}
    lease: karmada-agent-*
    heartbeats: karmada-cluster
    server: ${agentServer}
    secret: ${agentSecret}
    context: ${agentContext}
    refresh: ${agentRefresh}
    secrets:
      register: {name: karmada-kubeconfig, key: karmada-kubeconfig, ownRights: true}
      chart: {name: "*-kubeconfig", key: kubeconfig, rewritten: true}
      script: {name: karmada-agent-config, key: karmada.config, needsContext: true}
    delivery:
      template: karmada/work
      condition: Applied
      overwrite: {work.karmada.io/conflict-resolution: overwrite}
      exists: [already exists in the cluster, field is immutable]

users: {authority: main, cluster: karmada-apiserver, context: karmada-apiserver, server: "${apiserverUrl}", servedBy: karmada-apiserver,
        withRoot: "${rootInKubeconfigs}"}

authorities:
  main: {cn: karmada, file: ca, <<: &ca {keyStore: "${keyStore}", signedBy: "${signedBy}", validity: "${caValidity}"}}
  etcd: {<<: *ca, cn: karmada-etcd-ca, enabled: "${internalEtcd}"}
  front-proxy: {<<: *ca, cn: karmada-front-proxy-ca}
  estimator: {<<: *ca, cn: karmada-estimator-ca}
  rewiring: {<<: *ca, cn: certgen-rewiring-ca, enabled: "${servesWebhook}"}

components:
  # Servers of the Karmada API. ${component} is the entry's name.
  karmada-aggregated-apiserver: &server
    role: server
    authority: main
    cn: system:karmada:${component}
    secret: &own {name: "${secretPrefix}${component}-cert"}
    sans: ["${prefix}-aggregated-apiserver.${namespace}.svc", "${prefix}-aggregated-apiserver.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
           "${prefix}-aggregated-apiserver.${apiNamespace}.svc", "${aggregatedSans}"]
  karmada-webhook:
    <<: *server
    sans: ["${prefix}-webhook.${namespace}.svc", "${prefix}-webhook.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1, "${webhookSans}"]
  karmada-search:
    <<: *server
    sans: ["${prefix}-search.${namespace}.svc", "${prefix}-search.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
           "${prefix}-search.${apiNamespace}.svc", "${searchSans}"]
  karmada-metrics-adapter:
    <<: *server
    sans: ["${prefix}-metrics-adapter.${namespace}.svc", "${prefix}-metrics-adapter.${namespace}.svc.${clusterDomain}", localhost, 127.0.0.1,
           "${prefix}-metrics-adapter.${apiNamespace}.svc", "${metricsAdapterSans}"]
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
      standalone: ${installerJobs} # the chart's init containers and Jobs mount the kubeconfig alone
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
  client: # in no group, so that its binding alone gives it rights
    per: clients
    role: client
    authority: main
    cn: system:karmada:client:${item}
    secret:
      name: ${secretPrefix}client-${item}-config
      template: kubeconfig
      dataKey: karmada.config
      <<: &inside {context: "${kubeconfigContext}", server: "https://${prefix}-apiserver.${namespace}.svc.${clusterDomain}:5443", servedBy: karmada-apiserver}
  installer: # the one certificate for all, which migrate --undo gives back after a rotation. Its key signs tokens too
    enabled: ${sharesCertificate}
    role: peer
    authority: main
    cn: system:admin
    o: system:masters
    keyPair: service-account
    sans: ["*.${namespace}.svc", "*.${namespace}.svc.${clusterDomain}", "*.${apiNamespace}.svc", "*.${etcdService}.${namespace}.svc.${clusterDomain}",
           localhost, 127.0.0.1, "${apiserverUrl:host}", "${apiserverSans}", "${etcdSans}",
           "${aggregatedSans}", "${webhookSans}", "${searchSans}", "${metricsAdapterSans}"]
    secret: false
    kubeconfig: *inside

  admin: # for emergencies, and in no Secret: --cert-dir writes client.crt, client.key and admin.kubeconfig
    role: client
    authority: main
    cn: system:admin
    o: system:masters
    secret: false
    file: client
    kubeconfig: &people
      <<: &outside {context: karmada-apiserver, server: "${apiserverUrl}", servedBy: karmada-apiserver}
      withRoot: ${rootInKubeconfigs}
  daily-admin: # in no group, so that its binding alone gives it rights
    {role: client, authority: main, cn: "system:karmada:daily-admin", secret: false, kubeconfig: *people, enabled: "${dailyAdmin}"}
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
  client-access: {per: clients, cluster: karmada-apiserver, template: karmada/client-access}
  daily-admin-access: {enabled: "${dailyAdmin}", cluster: karmada-apiserver, template: karmada/daily-admin}
  daily-admin-members: {enabled: "${dailyAdmin}", cluster: karmada-apiserver, template: karmada/daily-admin-members, optional: true}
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
  chart: # the manifests that the chart's Job applies. Up to v1.14, no upgrade writes them again
    {<<: *bundle, enabled: "${installerJobs}", cluster: karmada-host, kind: ConfigMap, namespace: "${namespace}",
     names: ["${prefix}-static-resources", "${prefix}-crds-patches"]}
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
    configFlag: --config-file # as karmadactl init runs it up to v1.15
    configFiles: {etcd-server.crt: etcd/tls.crt, etcd-server.key: etcd/tls.key, etcd-ca.crt: etcd/ca.crt}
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
    keepsTokens: ${restartForTokens}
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
    keepsTokens: ${restartForTokens}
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
    ignores: {kube-controller-manager-service-account-key-pair: trust} # it signs tokens, and checks none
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
    keepsTokens: ${restartForTokens}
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
  otherKubeconfigs: ${otherKubeconfigs}
  jobs: installer-jobs-config
  skipJobs: ${skippedJobs}
  clients: client
  carry: ${secretPrefix}carried-over # an external etcd's files, where the installer put them among its own
  except: ${notRewired}
  by: ${rewireBy}
  managedBy: ${managedBy}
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
         webhookUrl: rewireWebhookUrl, except: notRewired, manager: managedBy, clients: clients,
         kubeconfigs: otherKubeconfigs, context: kubeconfigContext, sharing: sharesCertificate, boundAdministrator: dailyAdmin}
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
      formerKubeconfigs: ["${prefix}-admin-config/kubeconfig"] # in v1.12
      ways: [policy, webhook]
      install: Create the Karmada resource ${instance} in ${namespace}, with etcd on a volumeClaim or a hostPath.
      afterwards: >-
        The operator writes a new administrator's kubeconfig into the Secret ${prefix}-admin-config at each reconcile. That one is in
        system:masters and cannot be revoked, so limit who can read the Secret.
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
        admin: {name: "${prefix}-admin-config", kubeconfig: {karmada.config: admin, kubeconfig: admin}}
      undo:
        certificate: installer
        secrets:
          cert: &all
            name: ${prefix}-cert
            trust: {ca.crt: main, etcd-ca.crt: etcd, front-proxy-ca.crt: front-proxy}
            key: {ca.key: main, etcd-ca.key: etcd, front-proxy-ca.key: front-proxy}
            pairs: {karmada: installer, apiserver: karmada-apiserver, etcd-server: etcd, etcd-client: karmada-apiserver-etcd-client,
                    front-proxy-client: karmada-apiserver-front-proxy-client}
          etcd: &etcd
            name: ${prefix}-etcd-cert
            trust: {etcd-ca.crt: etcd}
            key: {etcd-ca.key: etcd}
            pairs: {etcd-server: etcd, etcd-client: karmada-apiserver-etcd-client}
          webhook: {name: "${prefix}-webhook-cert", pairs: {tls: installer}}
        mounts:
          etcd: {secret: "${prefix}-etcd-cert"}
          karmada-webhook: {secret: "${prefix}-webhook-cert"}
    helm:
      vars:
        prefix: ${instance}
        apiNamespace: karmada-system # the chart's systemNamespace
        secretPrefix: certgen-${instance}-
        sharedSecrets: ["${prefix}-cert", "${prefix}-webhook-cert"]
        sharedKubeconfigs: ["${prefix}-kubeconfig"]
        installerJobs: true
        caJobs: ["${prefix}-pre-install"]
      dataKey: server-ca.crt
      instanceSuffix: -apiserver
      ways: [policy, renderer, kustomize]
      install: helm install ${instance} CHART -n ${namespace} --set certs.mode=custom --set-file certs.custom.caCrt=CERT_DIR/ca.crt
      leaves:
        labels: {app.kubernetes.io/managed-by: Helm}
        advice: >-
          Helm writes it from the values under certs.custom. Give the next upgrade
          --set-file certs.custom.caCrt=CERT_DIR/ca.crt, and take the other six out of your values.
        undoAdvice: Helm writes it from the values under certs.custom. Before the next upgrade, copy its files into those.
      keeps:
        cert: {name: "${prefix}-cert", trust: {server-ca.crt: main}} # each upgrade fills the caBundles from it
        admin: {name: "${prefix}-kubeconfig", kubeconfig: {kubeconfig: "${keptAdmin}"}} # where people fetch their own
      undo:
        certificate: installer
        sharesCa: {etcd: main}
        secrets:
          cert:
            name: ${prefix}-cert
            trust: {server-ca.crt: main, front-proxy-ca.crt: front-proxy}
            key: {server-ca.key: main}
            pairs: {karmada: installer, front-proxy-client: karmada-apiserver-front-proxy-client}
          webhook: {name: "${prefix}-webhook-cert", type: kubernetes.io/tls, pairs: {tls: installer}}
        kubeconfigVolume: kubeconfig-secret
        mounts: # as the chart has them, since an upgrade merges volumes by name and mounts by path
          etcd: {volume: etcd-cert, path: /etc/kubernetes/pki/etcd}
          kube-controller-manager: {volume: apiserver-cert}
          "*scheduler*": {volume: karmada-certs}
          karmada-search: {volume: k8s-certs, path: /etc/kubernetes/pki}
          karmada-webhook: {secret: "${prefix}-webhook-cert", volume: "${prefix}-webhook-cert-secret", path: /var/serving-cert}
          "*": {volume: apiserver-cert, path: /etc/kubernetes/pki}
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
      formerKubeconfigs: [kubeconfig/kubeconfig] # in v1.12
      ways: [policy, patch]
      keeps:
        cert: {name: karmada-cert, trust: {ca.crt: main}} # addons enable fills caBundles from it
        # addons enable refuses to go on unless these exist
        search: {name: karmada-search-config, empty: [karmada.config]}
        descheduler: {name: karmada-descheduler-config, empty: [karmada.config]}
        metrics-adapter: {name: karmada-metrics-adapter-config, empty: [karmada.config]}
      undo:
        certificate: installer
        secrets:
          cert: {<<: *all, name: karmada-cert}
          etcd: {<<: *etcd, name: etcd-cert}
          webhook: {name: karmada-webhook-cert, pairs: {tls: installer}}
        mounts: {etcd: {secret: etcd-cert}, karmada-webhook: {secret: karmada-webhook-cert}}
    script:
      vars: {}
      ways: [patch, kustomize]
      undo:
        certificate: installer
        secrets:
          cert: {<<: *all, name: karmada-cert-secret}
          webhook: {name: webhook-cert, type: kubernetes.io/tls, pairs: {tls: installer}}
        mounts: {karmada-webhook: {secret: webhook-cert}}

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
  apiserver: {authority: main, component: karmada-apiserver, callers: ["*-config", client, admin, daily-admin, agent, signer], tokens: service-account}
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
  # Some agents renew through the kubelets' signer, and kube-controller-manager signs there only for nodes.
  selfclusteragent-kubelet:
    {<<: *agents, self: true, permission: selfclusteragent, signer: kubernetes.io/kube-apiserver-client-kubelet, authority: main, validity: "${agentValidity}"}

signers: # in kube-controller-manager's place
  clients: {enabled: "${certgenSigns}", cluster: karmada-apiserver, signer: kubernetes.io/kube-apiserver-client, authority: main, identity: signer}
