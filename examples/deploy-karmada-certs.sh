#!/usr/bin/env bash
# Stands in for the certificate part of Karmada's hack/deploy-karmada.sh. It is safe to run again.
#
#   deploy-karmada-certs.sh HOST_KUBECONFIG HOST_CONTEXT [certgen flags]
#
# CERT_DIR                    holds ca.crt, client.crt, client.key and admin.kubeconfig (default ~/.karmada)
# CERTGEN_STATE               holds the CA keys (default ~/.karmada-certgen, or .certgen in a CERT_DIR of your own)
# KARMADA_SYSTEM_NAMESPACE    the control plane's namespace; remembered
# INTERPRETER_WEBHOOK_ADDRESS the example interpreter webhook's outside address; remembered
# KARMADA_APISERVER_URL       what the administrator and the members dial; remembered. If it is known only once the
#                             apiserver runs, run again with it then, before anything dials that address.
# CERTGEN_PROFILE             default karmada.yaml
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
if [[ -n ${INTERPRETER_WEBHOOK_ADDRESS:-} ]]; then set -- --add "interpreterWebhookSans=$INTERPRETER_WEBHOOK_ADDRESS" "$@"; fi
host=(--kubeconfig "$kubeconfig" --context "karmada-host=$context")

# Only Karmada's own script leaves a ca.key. If its install is gone, its files are set aside. If not, the dry run stops.
if [[ ! -d $CERTGEN_STATE && -f $CERT_DIR/ca.key ]]; then
  run_certgen generate "${host[@]}" "$@" --dry-run --cert-dir "$CERT_DIR/unused" >/dev/null
  aside=$(mktemp -d "$CERT_DIR/before-certgen.XXXX")
  find "$CERT_DIR" -maxdepth 1 -type f \( -name '*.crt' -o -name '*.key' -o -name '*.pub' \) -exec mv {} "$aside" \;
  echo "The files of an earlier install are now in $aside." >&2
fi

# This returns once a running apiserver serves the certificate with its address.
late=false
if [[ -d $CERTGEN_STATE && -n ${KARMADA_APISERVER_URL:-} ]]; then
  late=true
  run_certgen apply "${host[@]}" --cluster karmada-host --restart "$@" >&2
fi

# With no state yet, certgen first looks in the cluster, and stops if an install is already there.
made=$(run_certgen generate "${host[@]}" "$@")
apply_secrets karmada-host "$kubeconfig" "$context"

# Under the hardened profile, no other component can start until its role is in the Karmada API.
if $late && [[ -f $CERT_DIR/out/karmada-apiserver/_manifests/roles.yaml ]]; then
  apply_secrets karmada-apiserver "$CERT_DIR/admin.kubeconfig" karmada-apiserver
fi
echo "$made"
