# Helm 4 takes a post-renderer only as a plugin: helm plugin install examples/helm-plugin
apiVersion: v1
type: postrenderer/v1
name: certgen
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - { command: certgen, args: [rewire] }
