apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: { name: karmada-certificates, namespace: argocd }
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform.git
    path: .
    plugin: { name: certgen }
  destination: { server: https://kubernetes.default.svc, namespace: karmada-system }
  syncPolicy:
    automated: { prune: true }
    # Without server-side apply, each key is copied into an annotation.
    syncOptions: [ServerSideApply=true, CreateNamespace=true]
