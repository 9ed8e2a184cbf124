apiVersion: certgen/v1
kind: CABundles
metadata:
  name: webhook
  annotations:
    config.kubernetes.io/function: |
      exec: {path: certgen-kustomize}
profile: webhook.yaml
state: .certgen
checksums: true
