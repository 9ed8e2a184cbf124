// Our own workloads, on the shared Secrets of karmadactl init.
import { kubeconfig, LAYOUTS } from "../../support/layouts.js";
import { text } from "../../support/workspace.js";
import { NS } from "./manifests.js";

/** What follows a flag's dashes, and its file in the shared Secret. */
const FILES = {
  "cert-file": "etcd-server.crt",
  "key-file": "etcd-server.key",
  "(trusted-ca-|etcd-ca)file": "etcd-ca.crt",
  "etcd-certfile": "etcd-client.crt",
  "etcd-keyfile": "etcd-client.key",
  "service-account-.*key-file": "karmada.key",
  "proxy-client-cert-file": "front-proxy-client.crt",
  "proxy-client-key-file": "front-proxy-client.key",
  "requestheader-client-ca-file": "front-proxy-ca.crt",
  "tls-cert-file": "apiserver.crt",
  "tls-private-key-file": "apiserver.key",
  "(client-ca|root-ca|cluster-signing-cert)-file": "ca.crt",
  "cluster-signing-key-file": "ca.key",
};

export function onSharedSecret(object) {
  const pod = object.spec.template?.spec;
  if (pod === undefined) return object;
  const [main] = pod.containers;
  main.command = main.command.map((word) => {
    const [, file] = Object.entries(FILES).find(([flag]) => new RegExp(`^--${flag}=`).test(word)) ?? [];
    return file ? word.replace(/=.*/, `=/pki/${file}`) : word;
  });
  const stays = ({ name }) => name === "data" || name.endsWith("-config");
  pod.volumes = [...pod.volumes.filter(stays), { name: "pki", secret: { secretName: "karmada-cert" } }];
  main.volumeMounts = [...main.volumeMounts.filter(stays), { name: "pki", mountPath: "/pki" }];
  return object;
}

/** As up to v1.15: an init container writes the flags into a file. */
export function withConfigFile(object) {
  const pod = object.spec.template?.spec;
  if (pod === undefined) return object;
  const [main] = pod.containers;
  const settings = main.command
    .slice(1)
    .map((word) => word.replace(/^--(.*?)=/, "$1: ").replaceAll("$(POD)", "${POD}"));
  const isTls = (line) => /^(client-cert-auth|.*-file):/.test(line);
  const lines = [
    ...settings.filter((line) => !isTls(line)),
    "client-transport-security:",
    ...settings.filter(isTls).map((line) => `  ${line}`),
  ];
  const config = { name: "config", mountPath: "/etc/etcd" };
  const command = ["sh", "-c", `cat <<EOF >/etc/etcd/etcd.conf\n${lines.join("\n")}\nEOF`];
  pod.initContainers = [{ name: "config", image: main.image, env: main.env, command, volumeMounts: [config] }];
  pod.volumes.push({ name: "config", emptyDir: {} });
  main.command = ["etcd", "--config-file=/etc/etcd/etcd.conf"];
  main.volumeMounts.push(config);
  return object;
}

/** Writes the administrator's `old.kubeconfig`, and gives the shared Secret. */
export async function installShared(install, workloads) {
  const { w, rig } = install;
  const secrets = LAYOUTS.karmadactl();
  const [shared] = secrets;
  const old = { cert: text(shared, "karmada.crt"), key: text(shared, "karmada.key") };
  w.write("old.kubeconfig", kubeconfig(old, { cert: text(shared, "ca.crt") }));
  const namespace = { apiVersion: "v1", kind: "Namespace", metadata: { name: NS } };
  await rig.apply(namespace, ...secrets, ...workloads.map(onSharedSecret));
  await install.rolledOut();
  const create = ["--kubeconfig=old.kubeconfig", "create", "configmap", "kept", "--from-literal=since=before"];
  await rig.wait("the Karmada API", () => w.must("kubectl", create));
  return shared;
}
