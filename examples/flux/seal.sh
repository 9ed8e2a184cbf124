#!/usr/bin/env bash
# Keeps a SOPS-encrypted copy of one cluster's output, for Flux:  seal.sh out/karmada-host clusters/host/certgen
# SOPS gives other bytes each time it encrypts, so a file is replaced only if what it decrypts to has changed.
# It needs your age identity, and the recipients in SOPS_AGE_RECIPIENTS or in .sops.yaml.
set -euo pipefail
from=${1:?Name the folder to read} to=${2:?Name the folder to write}
manifests() { (cd "$1" && find . -name '*.yaml' -print0); }
if [[ ! -d $from || -z $(manifests "$from" | tr -d '\0') ]]; then
  echo "error: $from holds no manifest. Run certgen first." >&2
  exit 2
fi
fresh=$(mktemp)
trap 'rm -f "$fresh"' EXIT
decrypted() { sops --decrypt --input-type yaml --output-type yaml "$1"; }

while IFS= read -r -d '' name; do
  source=$from/$name target=$to/$name
  mkdir -p "$(dirname "$target")"
  if ! grep -qx 'kind: Secret' "$source"; then
    cmp -s "$source" "$target" || cp "$source" "$target"
    continue
  fi
  sops --encrypt --encrypted-regex '^(data|stringData)$' --filename-override "$target" "$source" >"$fresh"
  if [[ -e $target ]]; then
    # Assignments of their own, so that a file which does not decrypt stops the script.
    held=$(decrypted "$target")
    wanted=$(decrypted "$fresh")
    [[ $held != "$wanted" ]] || continue
  fi
  cp "$fresh" "$target"
  echo "Sealed ${name#./}"
done < <(manifests "$from")

while IFS= read -r -d '' name; do
  if [[ ! -e $from/$name ]] && grep -q '^# Written by certgen' "$to/$name"; then
    rm "$to/$name"
    echo "Removed ${name#./}"
  fi
done < <(manifests "$to")
