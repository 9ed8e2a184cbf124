import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { buildProgram, buildTypes } from "../../scripts/build.js";

const PROGRAMS = [
  "etcd",
  "kube-apiserver",
  "kube-controller-manager",
  "kubectl",
  "kubeadm",
  "kustomize",
  "kubelet",
  "coredns",
  "helm",
  "go",
  "vault",
  "moto_server",
  "argocd",
  "redis-server",
  "sops",
  "flux",
];
const PACKAGES = [
  ...["server", "node", "client"].map((part) => `kubernetes-${part}=1.34.3`),
  "kustomize",
  "etcd",
  "coredns",
  "kubernetes-helm=3",
  "go-nocgo=1.26",
  "vault",
  "moto",
  "flask",
  "flask-cors",
  "argocd-cli",
  "redis-server",
  "go-sops",
  "flux",
];

export default async function setup() {
  await buildProgram();
  buildTypes();
  const folders = [process.env.KUBEBUILDER_ASSETS, ...process.env.PATH.split(delimiter), resolve(".tools/bin")].filter(
    Boolean,
  );
  if (PROGRAMS.some((program) => !folders.some((folder) => existsSync(join(folder, program))))) {
    // If micromamba is not there either, each test says what it lacks.
    spawnSync(
      "micromamba",
      ["create", "-y", "-q", "-p", resolve(".tools"), "--override-channels", "-c", "conda-forge", ...PACKAGES],
      { stdio: "inherit" },
    );
  }
  process.env.PATH = folders.join(delimiter);
  // The suite is short of CPU and not of memory, so the many programs that it starts collect garbage less often.
  process.env.GOGC ??= "400";
}
