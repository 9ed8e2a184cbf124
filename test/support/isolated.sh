#!/bin/sh
# Runs a command in network and mount namespaces of its own: only loopback exists there, and Karmada's Service names
# resolve to it. The estimator has no flag to bind loopback, so this is what keeps it off the network.
set -eu
if [ -z "${CERTGEN_TEST_ISOLATED:-}" ]; then
  CERTGEN_TEST_ISOLATED=1 exec unshare --net --mount --map-root-user "$0" "$@"
fi
ip link set lo up
hosts=$(mktemp)
echo "127.0.0.1 localhost" >"$hosts"
n=1
for name in apiserver webhook aggregated-apiserver search metrics-adapter scheduler-estimator-member1; do
  echo "127.0.0.$n karmada-$name.karmada-system.svc karmada-$name.karmada-system.svc.cluster.local" >>"$hosts"
  n=$((n + 1))
done
mount --bind "$hosts" /etc/hosts
rm "$hosts"
exec "$@"
