# yaml-language-server: $schema=profile.schema.json
# A copy of the CA of OpenShift's CSR signer.
# OpenShift rotates that CA about monthly, and MinIO's operator reads it from this Secret.
# Only the certificate is copied, never the key.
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
