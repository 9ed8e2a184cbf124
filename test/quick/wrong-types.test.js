// Each value of each kind of object that certgen reads from a file, replaced by one of another type.
import { expect, it } from "vitest";
import { CertgenError } from "../../src/errors.ts";
import { adopt, audit, diff, generate } from "../../src/index.ts";
import { objectsIn } from "../../src/kube/objects.ts";
import { rewiredDocuments } from "../../src/pipeline/rewiring.ts";
import { expand } from "../../src/profile/expand.ts";
import { loadProfile } from "../../src/profile/load.ts";
import { INSTALLERS } from "../support/installers.js";
import { webhookConfiguration } from "../support/webhook.js";
import { encode, profile, WEB, Workspace } from "../support/workspace.js";

const WRONG = [5, "x", null, [5], { toString: 1, valueOf: 1 }, [{ toString: 1, valueOf: 1 }]];

function* variantsOf(value, replace = (next) => next, path = "") {
  if (path !== "") for (const wrong of WRONG) yield [`${path} = ${JSON.stringify(wrong)}`, replace(wrong)];
  if (typeof value !== "object" || value === null) return;
  for (const key of Object.keys(value).slice(0, Array.isArray(value) ? 2 : undefined)) {
    const within = (next) => replace(Object.assign(Array.isArray(value) ? [] : {}, value, { [key]: next }));
    yield* variantsOf(value[key], within, `${path}.${key}`);
  }
}

/** The variants for which `work` throws anything but an error of ours. */
async function crashes(value, work) {
  const found = [];
  for (const [what, variant] of variantsOf(value)) {
    try {
      await work(variant);
    } catch (error) {
      if (!(error instanceof CertgenError)) found.push(`${what}: ${error.stack.split("\n").slice(0, 3).join(" ")}`);
    }
  }
  return found;
}

const [etcd] = INSTALLERS.script.workloads;
const WORKLOAD = {
  ...etcd,
  metadata: { ...etcd.metadata, generation: 1, labels: { a: "b" }, annotations: { "certgen/own-strategy": "{}" } },
  spec: { ...etcd.spec, replicas: 3, updateStrategy: { type: "RollingUpdate", rollingUpdate: { partition: 0 } } },
  status: { readyReplicas: 3, observedGeneration: 1 },
};

it("is an error of ours in what rewire reads", async () => {
  const spec = expand(loadProfile("karmada.yaml"));
  const rewiring = (object) => (objectsIn(object, "stdin"), rewiredDocuments(spec, [object], [], () => {}));
  expect(await crashes(WORKLOAD, rewiring)).toEqual([]);
  const containers = [{ name: "a", command: [{ toString: 1 }] }];
  expect(() => rewiring({ ...WORKLOAD, spec: { template: { spec: { containers } } } })).toThrow(
    "stdin: In StatefulSet etcd, spec.template.spec.containers.0.command.0 is a list or a mapping",
  );
});

it("is an error of ours in what audit, diff and adopt read, and in a folder's ledger", async () => {
  const w = new Workspace({
    "p.yaml": profile({
      components: { web: WEB, job: { role: "client", authority: "main", cn: "job" } },
      caBundles: { hooks: { authority: "main", kind: "ValidatingWebhookConfiguration", names: "hooks" } },
      workloads: { etcd: { quorum: true, dataFlag: "--data-dir" } },
    }),
  });
  const { outDir, ...options } = w.options();
  await generate({ ...options, outDir, certDir: w.path("c") });
  const [secret, other] = w.objects("out");
  const mounting = JSON.parse(
    JSON.stringify(WORKLOAD).replace("karmada-cert-secret", secret.metadata.name).replace("karmada-system", "default"),
  );
  const binding = {
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "RoleBinding",
    metadata: { name: "b", namespace: "default", labels: secret.metadata.labels },
    roleRef: { kind: "Role", name: "r" },
    subjects: [{ kind: "User", name: "job:g000000" }],
  };
  const hooks = webhookConfiguration("hooks", { url: "https://x", caBundle: encode(w.ca("main", "shop").cert) });
  for (const object of [secret, mounting, binding, hooks]) {
    const reading = async (variant) => {
      const against = w.write("in.json", JSON.stringify({ kind: "List", items: [other, secret, variant] }));
      await audit({ ...options, against });
      await diff({ ...options, against, renew: undefined, at: "2040-01-01" });
      await adopt({ ...options, state: w.path("none"), against, trustOnly: "missing", dryRun: true });
    };
    expect(await crashes(object, reading), object.kind).toEqual([]);
  }

  const ledger = { ...JSON.parse(w.read("c/.certgen-shop.files")), only: ["web"], layout: "flat", removal: "0.1" };
  const writing = (variant) => {
    w.write("c/.certgen-shop.files", JSON.stringify(variant));
    return generate({ ...options, outDir, certDir: w.path("c"), dryRun: true });
  };
  expect(await crashes(ledger, writing)).toEqual([]);
  await expect(writing({ ...ledger, only: 5 })).rejects.toThrow(".certgen-shop.files: only is not valid");
}, 120_000);
