# shellcheck shell=bash
# What the two deploy scripts share.
CERT_DIR=${CERT_DIR:-$HOME/.karmada}

# Karmada's undeploy-karmada.sh deletes ~/.karmada, so state lies beside that folder and not in it.
if [[ -z ${CERTGEN_STATE:-} ]]; then
  CERTGEN_STATE=$CERT_DIR/.certgen
  if [[ ${CERT_DIR%/} == "$HOME/.karmada" && -d $CERTGEN_STATE ]]; then
    echo "warning: undeploy-karmada.sh would delete the CA keys. Move $CERTGEN_STATE to $HOME/.karmada-certgen." >&2
  elif [[ ${CERT_DIR%/} == "$HOME/.karmada" ]]; then
    CERTGEN_STATE=$HOME/.karmada-certgen
  fi
fi

# run_certgen COMMAND [flags]
run_certgen() {
  local command=$1
  shift
  if [[ -n ${KARMADA_APISERVER_URL:-} ]]; then set -- --set "apiserverUrl=$KARMADA_APISERVER_URL" "$@"; fi
  "${CERTGEN:-certgen}" "$command" --profile "${CERTGEN_PROFILE:-karmada.yaml}" \
    --state "$CERTGEN_STATE" --out-dir "$CERT_DIR/out" --cert-dir "$CERT_DIR" "$@"
}

# apply_secrets CLUSTER KUBECONFIG CONTEXT
apply_secrets() {
  local kubectl=(kubectl --kubeconfig="$2" --context="$3") folder namespace
  for folder in "$CERT_DIR/out/$1"/[!_]*/; do
    [[ -d $folder ]] || continue
    namespace=$(basename "$folder")
    if [[ -z $("${kubectl[@]}" get namespace "$namespace" --ignore-not-found -o name) ]]; then
      "${kubectl[@]}" create namespace "$namespace"
    fi
  done
  # A client-side apply would copy each private key into an annotation.
  "${kubectl[@]}" apply --server-side --force-conflicts -R -f "$CERT_DIR/out/$1"
}
