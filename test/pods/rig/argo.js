// Argo CD's controller and repo server, as processes in the rig's network.
import { mkdirSync } from "node:fs";
import { onTestFinished } from "vitest";
import { crd } from "../../support/control-plane.js";
import { ROOT } from "../../support/workspace.js";
import { copyChart } from "./chart.js";
import { NS } from "./manifests.js";

const IN_ARGO = { namespace: "argocd", labels: { "app.kubernetes.io/part-of": "argocd" } };
const KINDS = { applications: "Application", appprojects: "AppProject" };
const ANYTHING = {
  sourceRepos: ["*"],
  destinations: [{ server: "*", namespace: "*" }],
  clusterResourceWhitelist: [{ group: "*", kind: "*" }],
};

/** `w` must have the rig's kubeconfig in its environment. `withPlugin` also starts the plugin of examples/argocd. */
export async function startArgo(rig, w, application, withPlugin = false) {
  await rig.apply(
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "argocd" } },
    ...Object.entries(KINDS).map(([plural, kind]) => crd("argoproj.io", plural, kind)),
    {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: "argocd-cm", ...IN_ARGO },
      data: { "kustomize.buildOptions": "--enable-helm" },
    },
    {
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: "argocd-secret", ...IN_ARGO },
      stringData: { "server.secretkey": "test" },
    },
  );
  const project = {
    apiVersion: "argoproj.io/v1alpha1",
    kind: "AppProject",
    metadata: { name: "default", ...IN_ARGO },
    spec: ANYTHING,
  };
  await rig.wait("the kinds", () => rig.apply(project, application));

  mkdirSync(w.path("sockets"));
  const env = {
    ARGOCD_PLUGINSOCKFILEPATH: w.path("sockets"),
    ARGOCD_GPG_ENABLED: "false",
    ARGOCD_FAKE_IN_CLUSTER: "true",
    TMPDIR: w.dir,
  };
  const argo = (name, flags, more) =>
    w.start("argocd", flags.split(" "), { env: { ...env, ...more, ARGOCD_BINARY_NAME: `argocd-${name}` } });
  // As in the sidecar, only the plugin has the identity.
  const identity = { HOME: "/absent", CERTGEN_AGE_KEY_FILE: w.path(".config/sops/age/keys.txt") };
  const servers = [
    w.start("redis-server", ["--bind", "127.0.0.1", "--save", ""]),
    ...(withPlugin ? [argo("cmp-server", `--config-dir-path ${ROOT}/examples/argocd`, identity)] : []),
    argo("repo-server", "--redis 127.0.0.1:6379 --port 8091 --address 127.0.0.1 --metrics-address 127.0.0.1"),
    argo("application-controller", "--redis 127.0.0.1:6379 --repo-server 127.0.0.1:8091 --namespace argocd"),
  ];
  const name = ["application", "-n", "argocd", application.metadata.name];
  const annotate = (text) => rig.kubectl(["annotate", "--overwrite", ...name, text]);
  const until = (what, holds, seconds) =>
    rig.wait(
      what,
      async () => {
        const { status = {}, operation } = await rig.get(...name);
        if (await holds(status, operation)) return;
        const behind = status.resources
          ?.filter((each) => each.status && each.status !== "Synced")
          .map((each) => each.name);
        const logs = servers.map(({ output }) => output.stderr.slice(-700));
        throw new Error(JSON.stringify([behind, status.conditions, status.operationState?.message, logs]));
      },
      seconds,
    );
  return {
    annotate,
    async synced(revision, seconds) {
      const holds = async ({ sync, operationState }, operation) => {
        if (sync?.revision !== revision) await annotate("argocd.argoproj.io/refresh=normal");
        return (
          sync?.status === "Synced" && sync.revision === revision && !operation && operationState?.phase !== "Running"
        );
      };
      await until("a sync", holds, seconds);
    },
    /** A full sync, hooks and all, as the button makes it. */
    async syncAgain() {
      const { startedAt } = (await rig.get(...name)).status.operationState;
      await rig.kubectl([
        "patch",
        ...name,
        "--type=merge",
        "-p",
        '{"operation":{"sync":{"syncStrategy":{"hook":{}}}}}',
      ]);
      await until(
        "a full sync",
        ({ operationState: last }) => last.startedAt !== startedAt && last.phase === "Succeeded",
        400,
      );
    },
    stop() {
      for (const { child } of servers) child.kill("SIGKILL");
    },
  };
}

/** Karmada's chart, kept by a self-healing Application: as a chart for the way `policy`, and else through kustomize. */
export async function chartByArgo({ rig, w }, way, syncOptions = []) {
  Object.assign(w.env, {
    GIT_AUTHOR_NAME: "t",
    GIT_COMMITTER_NAME: "t",
    EMAIL: "t@example.com",
    KUBECONFIG: rig.kubeconfig,
  });
  copyChart(w);
  w.copy("chart", "git/charts/karmada");
  // With or without certgen, the chart is OutOfSync if its Job has no label, or is deleted by its ttl.
  w.write("git/values.yaml", {
    karmadaImageVersion: "test",
    global: { commonLabels: { plane: "test" } },
    staticResourceJob: { ttlSecondsAfterFinished: 86_400 },
  });
  const chart = { name: "karmada", releaseName: "karmada", namespace: NS, valuesFile: "values.yaml" };
  w.write("git/kustomization.yaml", { helmCharts: [chart] });
  const commit = async () =>
    (
      await w.must("sh", ["-ec", "git init -q; git add .; git commit -qm change; git rev-parse HEAD"], {
        cwd: "git",
      })
    ).trim();
  const first = await commit();
  const asChart = { path: "charts/karmada", helm: { releaseName: "karmada", valueFiles: ["/values.yaml"] } };
  await rig.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: NS } });
  const argo = await startArgo(rig, w, {
    apiVersion: "argoproj.io/v1alpha1",
    kind: "Application",
    metadata: { name: "karmada", namespace: "argocd" },
    spec: {
      project: "default",
      source: { repoURL: `file://${w.path("git")}`, ...(way === "policy" ? asChart : { path: "." }) },
      destination: { server: "https://kubernetes.default.svc", namespace: NS },
      syncPolicy: { automated: { selfHeal: true }, syncOptions },
    },
  });
  onTestFinished(argo.stop);
  await argo.synced(first, 400);
  return { argo, commit, first };
}
