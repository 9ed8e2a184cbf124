# yaml-language-server: $schema=profile.schema.json
# karmada.yaml with no system:masters in any Secret.
# It keeps that profile's name, so an install moves to it under the same CAs. Apply out/karmada-apiserver, the roles,
# before the components get these Secrets.
extends: karmada.yaml

vars:
  validity: 1y
  interpreterWebhook: false # the example webhook
  proxies: false # let search and the aggregated apiserver pass any request on to the Karmada API, as themselves

components:
  karmada-controller-manager-config: {o: []}
  karmada-aggregated-apiserver-config: {o: []}
  karmada-scheduler-config: {o: []}
  karmada-descheduler-config: {o: []}
  karmada-metrics-adapter-config: {o: []}
  karmada-search-config: {o: []}
  karmada-webhook-config: {o: []}
  karmada-interpreter-webhook-example-config: {o: [], enabled: "${interpreterWebhook}"}
  karmada-interpreter-webhook-example: {enabled: "${interpreterWebhook}"}

manifests:
  roles: {cluster: karmada-apiserver, template: karmada/roles}
  chart-wait: {cluster: karmada-apiserver, template: karmada/chart-wait, enabled: "${installerJobs}"}
  proxies: {cluster: karmada-apiserver, template: karmada/proxies, enabled: "${proxies}"}

accept:
  masters:
    enabled: ${installerJobs}
    components: installer-jobs-config
    reason: The chart's Jobs install CRDs and RBAC, before any role exists.
