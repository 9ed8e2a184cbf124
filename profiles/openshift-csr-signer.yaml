# yaml-language-server: $schema=profile.schema.json
# Keeps a copy of the CA with which OpenShift signs certificate requests, and which it rotates about monthly.
# MinIO's operator reads it from this Secret. Only the certificate is copied, never the key.
#   certgen apply --profile openshift-csr-signer.yaml --set namespace=minio-operator --watch --restart
apiVersion: certgen/v1
kind: Profile
name: openshift-csr-signer

vars:
  namespace: minio-operator

defaults: {namespace: "${namespace}"}

authorities:
  csr-signer:
    mirror: {namespace: openshift-kube-controller-manager-operator, secret: csr-signer, key: tls.crt}

secrets:
  openshift-csr-signer-ca: {trust: csr-signer, dataKey: tls.crt}
