# kustomize build --enable-alpha-plugins --enable-exec examples/kustomize/overlay
# Do not set namespace or namePrefix here: they would rename the Service, and not the names in its certificate.
resources: [../base]
labels: [{ pairs: { environment: production } }]
replicas: [{ name: policy, count: 3 }]
