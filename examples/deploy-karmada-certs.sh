#!/usr/bin/env bash
# Stands in for the certificate part of Karmada's hack/deploy-karmada.sh. It is safe to run again.
#
#   deploy-karmada-certs.sh HOST_KUBECONFIG HOST_CONTEXT [certgen flags]
#
# CERT_DIR                 holds the state, ca.crt, client.crt, client.key and admin.kubeconfig (default ~/.karmada)
# KARMADA_SYSTEM_NAMESPACE the control plane's namespace; remembered
# KARMADA_APISERVER_URL    what the administrator and the members dial; remembered. If it is known only once the
#                          Service exists, run again with it then: only the apiserver's certificate is reissued.
# CERTGEN_PROFILE          default karmada.yaml
set -euo pipefail

if [[ $# -lt 2 ]]; then
  echo "Usage: $0 HOST_KUBECONFIG HOST_CONTEXT [certgen flags]" >&2
  exit 2
fi
kubeconfig=$1 context=$2
shift 2
# shellcheck source=examples/certgen-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/certgen-lib.sh"

if [[ -n ${KARMADA_SYSTEM_NAMESPACE:-} ]]; then set -- --set "namespace=$KARMADA_SYSTEM_NAMESPACE" "$@"; fi
# With no state yet, certgen first looks in the cluster, and stops if an install is already there.
made=$(run_certgen --kubeconfig "$kubeconfig" --context "karmada-host=$context" "$@")
apply_secrets karmada-host "$kubeconfig" "$context"
echo "$made"
