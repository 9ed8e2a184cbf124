// The workloads of Karmada's Helm chart with its default values, on the Secrets of karmada.yaml.
import { cpSync } from "node:fs";
import { basename } from "node:path";
import { loadAll } from "js-yaml";
import { SOURCE } from "./karmada.js";
import { NS } from "./manifests.js";
import { IMAGE } from "./rig.js";

/** For each flag, the end of its Secret's name and its file. */
const FILES = {
  "etcd-cafile": "etcd-client-cert/ca.crt",
  "etcd-certfile": "etcd-client-cert/tls.crt",
  "etcd-keyfile": "etcd-client-cert/tls.key",
  "(tls-)?cert-file": "cert/tls.crt",
  "(tls-private-)?key-file": "cert/tls.key",
  "(client|trusted)-ca-file": "cert/ca.crt",
  "cert-dir": "cert/",
  "proxy-client-cert-file": "front-proxy-client-cert/tls.crt",
  "proxy-client-key-file": "front-proxy-client-cert/tls.key",
  "requestheader-client-ca-file": "front-proxy-client-cert/ca.crt",
  "service-account-key-file": "service-account-key-pair/sa.pub",
  "service-account-(signing|private)-key-file": "service-account-key-pair/sa.key",
  "(root-ca|cluster-signing-cert)-file": "ca-cert/tls.crt",
  "cluster-signing-key-file": "ca-cert/tls.key",
  "scheduler-estimator-ca-file": "scheduler-estimator-client-cert/ca.crt",
  "scheduler-estimator-cert-file": "scheduler-estimator-client-cert/tls.crt",
  "scheduler-estimator-key-file": "scheduler-estimator-client-cert/tls.key",
};

function onOwnSecrets({ spec: { template } }) {
  const pod = template.spec;
  const [main] = pod.containers;
  const owner = basename(main.command[0]).replace("kube-apiserver", "karmada-apiserver");
  const secrets = new Set();
  // The etcd of the rig is 3.4, which knows neither the chart's cipher suites nor its probes' paths.
  main.command = main.command
    .filter((word) => !word.startsWith("--cipher-suites"))
    .map((word) => {
      const [flag, file] = Object.entries(FILES).find(([pattern]) => new RegExp(`^--${pattern}=`).test(word)) ?? [];
      if (flag === undefined) return word;
      const path = `${owner}-${file}`.replace("kube-controller-manager-cert/ca", "kube-controller-manager-ca-cert/tls");
      secrets.add(path.split("/")[0]);
      return word.replace(/=.*/, `=/pki/${path}`);
    });
  if (owner === "etcd") for (const probe of [main.livenessProbe, main.readinessProbe]) probe.httpGet.path = "/health";
  const config = { secretName: `${owner}-config`, items: [{ key: "karmada.config", path: "kubeconfig" }] };
  pod.volumes = pod.volumes.flatMap((volume) =>
    volume.name === "kubeconfig-secret" ? { ...volume, secret: config } : volume.secret ? [] : volume,
  );
  main.volumeMounts = main.volumeMounts.filter((mount) => pod.volumes.some(({ name }) => name === mount.name));
  for (const name of secrets) {
    pod.volumes.push({ name, secret: { secretName: name } });
    main.volumeMounts.push({ name, mountPath: `/pki/${name}` });
  }
  for (const container of [main, ...(pod.initContainers ?? [])]) container.imagePullPolicy = "IfNotPresent";
}

export async function chartObjects(w) {
  cpSync(`${SOURCE}/charts/karmada`, w.path("chart"), { recursive: true, dereference: true });
  // Its one dependency only builds the names of images.
  w.write("chart/charts/common/Chart.yaml", { apiVersion: "v2", name: "common", type: "library", version: "2.0.0" });
  w.write(
    "chart/charts/common/templates/_names.tpl",
    `{{ define "common.images.image" }}${IMAGE}{{ end }}{{ define "common.images.pullSecrets" }}{{ end }}`,
  );
  const rendered = await w.must("helm", [
    "template",
    "karmada",
    "chart",
    "-n",
    NS,
    "--no-hooks",
    "--set",
    "karmadaImageVersion=test",
  ]);
  const objects = loadAll(rendered).filter((object) => ["Service", "Deployment", "StatefulSet"].includes(object?.kind));
  for (const workload of objects.filter(({ kind }) => kind !== "Service")) onOwnSecrets(workload);
  return objects;
}
