# yaml-language-server: $schema=profile.schema.json
# A CA and a certificate for one admission webhook.
#   certgen --profile webhook.yaml --set service=cache-server --set namespace=kubeflow
# For a second webhook, extend this profile under another name, or give it its own --state and --out-dir.
apiVersion: certgen/v1
kind: Profile
name: webhook

vars:
  service: webhook
  namespace: default
  secretName: ${service}-cert
  clusterDomain: cluster.local
  extraSans: []
  configurations: [] # the webhook configurations whose caBundle is kept filled
  key: ecdsa-p256
  validity: 365d

defaults: {namespace: "${namespace}", key: "${key}", validity: "${validity}"}

authorities:
  main: {cn: "${service}-ca"}

components:
  webhook:
    role: server
    authority: main
    cn: ${service}.${namespace}.svc
    sans:
      - ${service}
      - ${service}.${namespace}
      - ${service}.${namespace}.svc
      - ${service}.${namespace}.svc.${clusterDomain}
      - ${extraSans}
    file: tls
    secret: {name: "${secretName}"}

caBundles:
  mutating: {authority: main, kind: MutatingWebhookConfiguration, names: "${configurations}"}
  validating: {authority: main, kind: ValidatingWebhookConfiguration, names: "${configurations}"}
