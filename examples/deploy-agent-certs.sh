#!/usr/bin/env bash
# Stands in for the part of Karmada's hack/deploy-karmada-agent.sh that copies the administrator's kubeconfig into a
# member. The member gets an identity of its own instead. Run it once for each member; it is safe to run again.
#
#   deploy-agent-certs.sh KARMADA_KUBECONFIG KARMADA_CONTEXT MEMBER_KUBECONFIG MEMBER [certgen flags]
#
# It takes the variables of deploy-karmada-certs.sh. Start the agent with --karmada-context=karmada-apiserver.
set -euo pipefail

if [[ $# -lt 4 ]]; then
  echo "Usage: $0 KARMADA_KUBECONFIG KARMADA_CONTEXT MEMBER_KUBECONFIG MEMBER [certgen flags]" >&2
  exit 2
fi
karmada_kubeconfig=$1 karmada_context=$2 member_kubeconfig=$3 member=$4
shift 4
# shellcheck source=examples/certgen-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/certgen-lib.sh"

# A new CA here would give the agent a certificate that the control plane does not accept.
if [[ ! -d $CERTGEN_STATE ]]; then
  echo "There is no state in $CERTGEN_STATE. Set CERT_DIR as for deploy-karmada-certs.sh, or run certgen adopt." >&2
  exit 2
fi
made=$(run_certgen generate --add "members=$member" --kubeconfig "$member_kubeconfig" --context "$member=$member" "$@")
kubectl --kubeconfig="$karmada_kubeconfig" --context="$karmada_context" apply --server-side --force-conflicts \
  -f "$CERT_DIR/out/karmada-apiserver/_manifests" -f "$CERT_DIR/out/karmada-apiserver/_members/$member.agent-access.yaml"
apply_secrets "$member" "$member_kubeconfig" "$member"
echo "$made"
