// For an install that was migrated and has lost its state: the vars that the migration had found, from the host alone.
import { entriesOfObject } from "../../inventory/entries.js";
import type { ClusterView } from "../../inventory/inventory.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { dataOf, hasOurFields, installOf, isSecret, type KubeObject } from "../../kube/objects.js";
import { Existing } from "../../plan/adoption/existing.js";
import type { Snapshot } from "../../plan/facts.js";
import { baseOf } from "../../profile/generations.js";
import { POLICY_VERSIONS, type Spec } from "../../profile/spec.js";
import { isWorkload, mountsOf } from "../../workloads/analysis/mounts.js";
import { apiRuleOf, programOf } from "../../workloads/analysis/programs.js";
import { ADMISSION, admissionScope } from "../../workloads/rewiring/admission-policy.js";
import { isPatchedInGit } from "../../workloads/rewiring/marks.js";
import { installerSecretNames, sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import { digMapping, digText } from "../../yaml/read.js";
import type { Install } from "../install.js";
import { observerOf } from "../sources.js";
import { type Findings, locateMigrated, migrationOf, varsFor } from "./find.js";
import { boundKubeconfigs, hostVars, narrowed, otherKubeconfigs } from "./host-vars.js";
import { findAddresses } from "./names.js";

function urlOf(configuration: KubeObject): string | undefined {
  const { url, service } = digMapping(configuration, "webhooks", 0, "clientConfig");
  const { name, namespace, port } = digMapping(service);
  return service ? `https://${String(name)}.${String(namespace)}.svc:${String(port)}` : digText({ url }, "url");
}

async function wayOf(api: Api, spec: Spec, view: ClusterView, anchor: KubeObject): Promise<Findings> {
  const { name } = admissionScope(spec);
  const get = (version: string, kind: string): Promise<KubeObject | undefined> =>
    api.get({ apiVersion: `${ADMISSION}/${version}`, kind, name });
  const policies = await Promise.all(POLICY_VERSIONS.map((version) => get(version, "MutatingAdmissionPolicy")));
  const policyVersion = POLICY_VERSIONS.find((_, index) => policies[index]);
  const webhook = await get("v1", "MutatingWebhookConfiguration");
  const guard = String((await get("v1", "ValidatingAdmissionPolicy")) !== undefined);
  if (policyVersion) return { way: "policy", policyVersion, guard };
  if (webhook) return { way: "webhook", webhookUrl: urlOf(webhook), guard };
  if (isPatchedInGit(anchor)) return { way: "kustomize", guard };
  const isHalfWay =
    guard === "false" && sharedSecretUsersOf(spec, view).some(({ outcome }) => outcome.kind === "movable");
  const way = migrationOf(spec).installer.ways.find((each) => each === "renderer" || each === "patch");
  return { way: isHalfWay || way === undefined ? "pending" : way, guard: way === "renderer" ? guard : undefined };
}

/** Another program's copy of the shared kubeconfig, as a migration leaves it. */
function emptiedKubeconfigs(spec: Spec, view: ClusterView): string[] {
  return view.objects.flatMap((object) => {
    const { name } = object.metadata;
    const [[key, bytes] = [], second] = isSecret(object) ? dataOf(object) : [];
    const isEmptied = bytes?.length === 0 && !second && hasOurFields(object) && installOf(object) === undefined;
    return isEmptied && !installerSecretNames(spec).includes(name) ? `${name}/${key ?? ""}` : [];
  });
}

/** Undefined if the host shows no migrated install. A var that the user gave is never overruled. */
export async function findMigrationVars(
  install: Install,
  snapshot: Snapshot,
  api: Api,
): Promise<Record<string, string> | undefined> {
  const located = snapshot.spec.migration && (await locateMigrated(install, snapshot, api));
  if (located === undefined) return undefined;
  const vars = { ...located.vars };
  const learn = (more: Record<string, string>): Spec => {
    for (const [name, value] of Object.entries(more)) if (value && !snapshot.vars.has(name)) vars[name] = value;
    return install.setting(vars).specWith(undefined);
  };
  let spec = learn({});
  const view = await observerOf(spec, undefined)(api, spec.defaultCluster);

  const others = view.objects.filter((each) => isWorkload(each) && !programOf(spec, each));
  const names = others.map(({ metadata }) => metadata.name);
  const tried = install.setting({ ...vars, ...varsFor(spec, { clients: names.join() }) }).specWith(undefined);
  const clients = others.filter((each) =>
    mountsOf(each, "Secret").includes(tried.rewiring.clients.get(each.metadata.name)?.secret ?? ""),
  );
  const kubeconfigs = new Set([...otherKubeconfigs(spec, view), ...emptiedKubeconfigs(spec, view)]);
  spec = learn(
    varsFor(spec, {
      clients: clients.map(({ metadata }) => metadata.name).join(),
      kubeconfigs: [...kubeconfigs].join(),
    }),
  );
  spec = learn(hostVars(spec, view, located.anchor));
  spec = learn(varsFor(spec, await wayOf(api, spec, view, located.anchor)));
  const bound = varsFor(spec, { boundAdministrator: "true" });
  const holds = ({ secret, cn }: { secret: KubeObject; cn: string }): boolean =>
    entriesOfObject(view.cluster, { object: secret }).some(
      ({ certificates }) => baseOf(certificates[0]?.cn ?? "") === cn,
    );
  if (boundKubeconfigs(install.setting({ ...vars, ...bound }).specWith(undefined), view).some(holds))
    spec = learn(bound);

  const inventory = narrowed(spec, view);
  const server = spec.certificates.get(apiRuleOf(spec)?.endpoint?.component ?? "");
  const sans = (server && new Existing(spec, inventory).leavesOf(server)[0]?.certificate.sans) ?? [];
  const services = await api
    .list({ apiVersion: "v1", kind: "Service", namespace: spec.defaultNamespace })
    .catch(undefinedOn(403));
  const home = inventory.view(view.cluster, "live");
  learn(
    varsFor(
      spec,
      findAddresses({ spec, home, services: services ?? [], kubeconfigs: [], bundled: [], oldNames: () => sans }),
    ),
  );
  return vars;
}
