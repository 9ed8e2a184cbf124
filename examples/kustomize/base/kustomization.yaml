# An admission webhook whose Secret, caBundle and restart all follow from certgen's state. First, in this folder:
#   certgen --profile webhook.yaml --state-only --set service=policy --set namespace=policy
resources: [workload.yaml]
generators: [secrets.yaml]
transformers: [ca-bundles.yaml]
