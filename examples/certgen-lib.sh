# shellcheck shell=bash
# What the two deploy scripts share.
CERT_DIR=${CERT_DIR:-$HOME/.karmada}

run_certgen() {
  if [[ -n ${KARMADA_APISERVER_URL:-} ]]; then set -- --set "apiserverUrl=$KARMADA_APISERVER_URL" "$@"; fi
  "${CERTGEN:-certgen}" --profile "${CERTGEN_PROFILE:-karmada.yaml}" \
    --state "$CERT_DIR/.certgen" --out-dir "$CERT_DIR/out" --cert-dir "$CERT_DIR" "$@"
}

# apply_secrets CLUSTER KUBECONFIG CONTEXT
apply_secrets() {
  local kubectl=(kubectl --kubeconfig="$2" --context="$3") folder namespace
  for folder in "$CERT_DIR/out/$1"/[!_]*/; do
    namespace=$(basename "$folder")
    if [[ -z $("${kubectl[@]}" get namespace "$namespace" --ignore-not-found -o name) ]]; then
      "${kubectl[@]}" create namespace "$namespace"
    fi
  done
  # A client-side apply would copy each private key into an annotation.
  "${kubectl[@]}" apply --server-side --force-conflicts -R -f "$CERT_DIR/out/$1"
}
