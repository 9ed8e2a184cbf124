apiVersion: certgen/v1
kind: Secrets
metadata:
  name: webhook
  annotations:
    config.kubernetes.io/function: |
      exec: {path: certgen-kustomize}
profile: webhook.yaml
state: .certgen
values: { service: policy, namespace: policy }
