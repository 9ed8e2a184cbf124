// A real host apiserver with installs to migrate, as each installer leaves them. No pod runs.
import { dump } from "js-yaml";
import { afterAll, afterEach, beforeAll, beforeEach, expect } from "vitest";
import { ControlPlane } from "./control-plane.js";
import { INSTALLERS as AS_SHIPPED } from "./installers.js";
import { LAYOUTS } from "./layouts.js";
import { runRollouts } from "./rollouts.js";
import { KARMADA, Workspace } from "./workspace.js";

export const POLICIES = [
  "--feature-gates=MutatingAdmissionPolicy=true",
  "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];
export const SECRETS = {
  helm: (life) => JSON.parse(JSON.stringify(LAYOUTS.helm(life)).replaceAll('"karmada-', '"rel-')),
  operator: LAYOUTS.operator,
  init: LAYOUTS.karmadactl,
  script: LAYOUTS.v111,
};
/** With a readiness probe everywhere, since a pod that has none must also stay up for five seconds. */
export const INSTALLERS = structuredClone(AS_SHIPPED);
for (const { kind, spec } of Object.values(INSTALLERS).flatMap(({ workloads }) => workloads))
  if (kind !== "Job") spec.template.spec.containers[0].readinessProbe ??= { tcpSocket: { port: 1 } };
export const isRolled = ({ kind, metadata }) => kind !== "Job" && metadata.name !== "agent";
export const pathOf = ({ apiVersion, kind, metadata }) =>
  `/apis/${apiVersion}/namespaces/${metadata.namespace}/${kind.toLowerCase()}s`;

let namespaces = 0;

/** One install in a namespace of its own. The host stands in for the Karmada API too. */
export function hostWith(apiserverFlags) {
  const host = {};
  beforeAll(async () => (host.plane = await ControlPlane.generated(undefined, { apiserverFlags })));
  afterAll(() => host.plane?.stop());
  beforeEach(async () => {
    const { plane } = host;
    const ns = `k${++namespaces}`;
    await plane.namespaces(ns);
    // A real Karmada API has one install, and this one has had those of the earlier tests.
    await plane.api("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/certgen-daily-admin", { method: "DELETE" });
    const placed = (objects) =>
      objects.map((object) => ({ ...object, metadata: { ...object.metadata, namespace: ns } }));
    const way = [...KARMADA, "--kubeconfig", plane.kubeconfig, "--context", "karmada-apiserver=karmada-apiserver"];
    Object.assign(host, {
      ns,
      way,
      placed,
      w: new Workspace(),
      migrate: ["migrate", ...way, "--set", `namespace=${ns}`],
      onRollout: () => {},
      rollouts: runRollouts(plane, ns, (...told) => host.onRollout(...told)),
      async install(name, workloads = INSTALLERS[name].workloads.filter(isRolled), secrets = SECRETS[name]()) {
        await plane.kubectl(
          ["apply", "--server-side", "--field-manager=installer", "-f", "-"],
          placed([...secrets, ...workloads])
            .map((each) => dump(each))
            .join("---\n"),
        );
        await host.rollouts.caughtUp();
      },
      /** The data of each Secret and the template of each workload, by name. */
      contents: async () =>
        Object.fromEntries(
          (await host.get("secrets,deployments,statefulsets")).items.map(({ kind, metadata, type, data, spec }) => [
            `${kind}/${metadata.name}`,
            spec?.template ?? { type, data },
          ]),
        ),
      /**
       * During `work`, each workload has a pod of its present template, which never runs and says how old its files are.
       * The apiserver has none, or certgen would see that this server is not the Karmada API.
       */
      async withPods(work) {
        const { items } = await host.get("deployments,statefulsets");
        await plane.api(`/api/v1/namespaces/${ns}/serviceaccounts`, {
          method: "POST",
          body: { metadata: { name: "default" } },
        });
        for (const {
          metadata: { name },
          spec: { template },
        } of items.filter(({ metadata }) => metadata.name !== "rel-apiserver"))
          await plane.apply({
            apiVersion: "v1",
            kind: "Pod",
            metadata: { ...template.metadata, name, namespace: ns },
            spec: template.spec,
          });
        return work().finally(() => plane.kubectl(["delete", "pods", "-n", ns, "--all"]));
      },
      get: (...what) => plane.get("-n", ns, ...what),
      keysOf: async (name) =>
        Object.entries((await host.get("secret", name)).data).flatMap(([key, value]) => (value ? key : [])),
      versions: async () =>
        (await host.get("secrets,deployments,statefulsets")).items.map(
          ({ metadata }) => `${metadata.name} ${metadata.generation ?? metadata.resourceVersion}`,
        ),
      tried: (object) =>
        plane.api(`${pathOf(object)}?dryRun=All`, {
          method: "POST",
          body: { ...object, metadata: { ...object.metadata, name: "tried" } },
        }),
      async refuses(args, ...patterns) {
        const before = await host.versions();
        await host.w.refuses(args, ...patterns);
        expect(await host.versions()).toEqual(before);
      },
    });
  });
  afterEach(() => host.rollouts.stop());
  return host;
}
