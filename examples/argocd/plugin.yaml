apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata: { name: certgen }
spec:
  generate:
    command: [kustomize, build, --enable-alpha-plugins, --enable-exec, .]
