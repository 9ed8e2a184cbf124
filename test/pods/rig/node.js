// The host cluster's programs and their settings. It is not what is under test, so its parts share one certificate.
import { execFileSync } from "node:child_process";
import { dump } from "js-yaml";
import { makeCa, makeCertificate } from "../../support/openssl.js";
import { encode } from "../../support/workspace.js";

/** Where the rig sees its own folder. */
export const HOME = "/run/node";
// The ranges that RFC 5737 reserves for documentation.
export const [NODE, PODS, SERVICES] = ["192.0.2.10", "198.51.100.0/24", "203.0.113.0/24"];
export const CNI_PLUGINS = ["bridge", "host-local", "loopback"];

const words = (line) => line.trim().split(/\s+/);
const KUBECONFIG = `--kubeconfig=${HOME}/kubeconfig`;

const POLICIES =
  "--feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true";

/** Karmada's installers expect etcd 3.6. Ours is 3.4, which lacks their cipher suites and the paths that they probe. */
export const ETCD_WRAPPER = `#!/bin/bash
if [[ $* == *:2381* ]]; then
  busybox nc -ll -p 2381 -e sh -c 'while read -r line && [ \${#line} -gt 1 ]; do :; done
    busybox wget -qO /dev/null 127.0.0.1:2382/health && code=200 || code=503
    printf "HTTP/1.0 $code X\\r\\nContent-Length: 0\\r\\n\\r\\n"' &
fi
for word; do [[ $word != --config-file=* ]] || busybox sed -i /^cipher-suites:/d "\${word#*=}"; done
words=()
for word in "\${@/\\/\\/*:2381/\\/\\/127.0.0.1:2382}"; do [[ $word == --cipher-suites=* ]] || words+=("$word"); done
exec etcd-real "\${words[@]}"
`;

export const daemons = (policies) => ({
  first: [
    "containerd --config=containerd.toml",
    `etcd --data-dir=etcd --listen-peer-urls=http://127.0.0.1:4380
      --listen-client-urls=http://127.0.0.1:4379 --advertise-client-urls=http://127.0.0.1:4379`,
    `kube-apiserver --etcd-servers=http://127.0.0.1:4379 --advertise-address=${NODE} --service-cluster-ip-range=${SERVICES}
      --authorization-mode=RBAC --client-ca-file=ca.pem --tls-cert-file=all.pem --tls-private-key-file=all.pem
      --kubelet-client-certificate=all.pem --kubelet-client-key=all.pem --kubelet-preferred-address-types=InternalIP
      --service-account-issuer=host --service-account-key-file=all.pem --service-account-signing-key-file=all.pem
      ${policies ? POLICIES : ""}`,
  ].map(words),
  then: [
    `kube-controller-manager ${KUBECONFIG} --secure-port=0 --leader-elect=false --root-ca-file=ca.pem --service-account-private-key-file=all.pem`,
    `kube-scheduler ${KUBECONFIG} --secure-port=0 --leader-elect=false`,
    `kubelet ${KUBECONFIG} --config=kubelet.json --node-ip=${NODE}`,
    // With zeros it leaves the machine's connection tracking alone.
    `kube-proxy ${KUBECONFIG} --cluster-cidr=${PODS} --oom-score-adj=0 --conntrack-max-per-core=0
      --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0`,
    "coredns -conf Corefile",
  ].map(words),
});

/** Each container gets the machine's libraries and the rig's programs, so that images need neither. One of the runtime `plain` does not. */
function containerSpec(isPlain) {
  const spec = JSON.parse(execFileSync("ctr", ["oci", "spec"], { encoding: "utf8" }));
  const bind = (source, destination) => ({ source, destination, type: "bind", options: ["rbind", "ro"] });
  delete spec.process.rlimits;
  return isPlain
    ? spec
    : { ...spec, mounts: [...spec.mounts, bind("/usr", "/usr"), bind(`${HOME}/bin`, "/usr/local/bin")] };
}

export function nodeFiles(sandboxImage) {
  const ca = makeCa({ cn: "host" });
  const sans = [NODE, SERVICES.replace("0/24", "1"), "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];
  const all = makeCertificate({ issuer: ca, cn: "host", o: ["system:masters"], sans });
  const cluster = { server: `https://${NODE}:6443`, "certificate-authority-data": encode(ca.cert) };
  const user = { "client-certificate-data": encode(all.cert), "client-key-data": encode(all.key) };
  const bridge = {
    type: "bridge",
    isDefaultGateway: true,
    hairpinMode: true,
    ipam: { type: "host-local", subnet: PODS },
  };
  return {
    "ca.pem": ca.cert,
    "all.pem": all.cert + all.key,
    kubeconfig: dump({
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: "host", cluster }],
      users: [{ name: "host", user }],
      contexts: [{ name: "karmada-host", context: { cluster: "host", user: "host" } }],
      "current-context": "karmada-host",
    }),
    "container.json": JSON.stringify(containerSpec(false)),
    "plain.json": JSON.stringify(containerSpec(true)),
    "containerd.toml": `version = 2
      [plugins."io.containerd.grpc.v1.cri"]
      sandbox_image = "${sandboxImage}"
      disable_apparmor = true
      disable_cgroup = true
      restrict_oom_score_adj = true
      cni = { bin_dir = "${HOME}/cni", conf_dir = "${HOME}/cni" }
      containerd.runtimes.plain = { runtime_type = "io.containerd.runc.v2", base_runtime_spec = "${HOME}/plain.json" }
      containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", base_runtime_spec = "${HOME}/container.json" }\n`,
    "cni/net.conflist": JSON.stringify({ cniVersion: "0.4.0", name: "net", plugins: [bridge] }),
    // A user namespace has no say over cgroups, so there are no limits and no eviction.
    "kubelet.json": JSON.stringify({
      apiVersion: "kubelet.config.k8s.io/v1beta1",
      kind: "KubeletConfiguration",
      authentication: { x509: { clientCAFile: "ca.pem" } },
      containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
      clusterDomain: "cluster.local",
      clusterDNS: [NODE],
      resolvConf: "",
      featureGates: { KubeletInUserNamespace: true },
      cgroupsPerQOS: false,
      enforceNodeAllocatable: [],
      localStorageCapacityIsolation: false,
      evictionHard: { "memory.available": "1Mi" },
      imageGCHighThresholdPercent: 100,
      failSwapOn: false,
      volumePluginDir: "/var/lib/plugins",
    }),
    Corefile: `. {\nbind ${NODE}\nkubernetes cluster.local {\nkubeconfig kubeconfig\nttl 1\n}\n}\n`,
    "resolv.conf": `nameserver ${NODE}\nsearch svc.cluster.local cluster.local\noptions ndots:3\n`,
  };
}
