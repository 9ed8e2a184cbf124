// The installer's own Secrets, once its workloads have left them: cut down to what it reads, and kept current.
import { entriesOfObject } from "../../inventory/entries.js";
import type { ClusterView } from "../../inventory/inventory.js";
import { kubeconfigEntry, parseKubeconfig } from "../../kube/kubeconfig-entries.js";
import { dataOf, describeRef, keyOf, type KubeObject, refOf, secretRef } from "../../kube/objects.js";
import { MASTERS } from "../../kube/rbac.js";
import { readCertificates, renewalTime } from "../../pki/certificate.js";
import type { KeptSecret, KeptValue, Spec } from "../../profile/spec.js";
import { keptData } from "../../render/kept.js";
import { dialledBundle } from "../../render/material.js";
import { blockedBy, CREATE, IMMUTABLE, ORPHAN, type Reason, type Verdict } from "../../report/report.js";
import { caOf, type State } from "../../state/state.js";
import { sameSet } from "../../text/lists.js";
import { some } from "../../text/words.js";
import { programOf } from "../../workloads/analysis/programs.js";
import { selects } from "../../workloads/analysis/rollout-status.js";
import { replacedFilesOf } from "../../workloads/rewiring/rewire.js";
import {
  installerSecretNames,
  secretInDefaultNamespace,
  sharedSecretUsersOf,
} from "../../workloads/rewiring/shared-secret-users.js";
import { dig } from "../../yaml/read.js";
import type { Facts } from "../facts.js";
import type { PlannedObject } from "./objects.js";

export interface InstallerSecretFacts extends Pick<Facts, "spec" | "now"> {
  readonly state: State;
  readonly view: ClusterView;
  /** The certificates that are about to be issued. */
  readonly issuing?: ReadonlySet<string>;
  /** Delete those that the installer does not read, and replace a shared kubeconfig although it works. */
  readonly retires?: boolean;
}

/** An installer may mint kubeconfigs of its own. One that has the same rights under the present CAs is as good as ours. */
function isWorking({ spec, state, now }: InstallerSecretFacts, value: KeptValue, text: string): boolean {
  if (value.kind !== "kubeconfig") return false;
  const { ca = "", cert = "" } = kubeconfigEntry(parseKubeconfig(text));
  const [[client] = [], roots = []] = [readCertificates(cert), readCertificates(ca)];
  const { active = "", trusted = [] } = state.authorities.get(value.kubeconfig.trust) ?? {};
  // An installer that mints its own has no root to put there, and would only write it again.
  const mints = spec.migration?.installer.keeps.some(({ data }) =>
    [...data.values()].some(({ kind }) => kind === "key"),
  );
  const ours = readCertificates(dialledBundle(state, value.kubeconfig) ?? "")?.map(({ fingerprint }) => fingerprint);
  const held = roots.map(({ fingerprint }) => fingerprint);
  const { cn, o = [] } = spec.certificates.get(value.certificate) ?? {};
  return (
    client !== undefined &&
    (o.includes(MASTERS) ? client.o.includes(MASTERS) : client.cn === cn) &&
    now < renewalTime(client) &&
    (sameSet(held, ours ?? []) || (mints === true && sameSet(held, trusted))) &&
    client.isSignedBy(caOf(state, active))
  );
}

export function isLeftAlone({ migration }: Spec, secret: KubeObject): boolean {
  const leaves = migration?.installer.leaves;
  return leaves !== undefined && selects({ matchLabels: leaves.labels }, secret.metadata.labels);
}

const UNSEEN: Reason = {
  code: "old-layout",
  message: "a pod may still mount it, and certgen needs permission to list workloads, CronJobs and pods to find out",
};

function seesAllPods({ defaultNamespace }: Spec, { unseen, denied }: ClusterView): boolean {
  return !unseen.has("workloads") && !denied.has(`${defaultNamespace} list`);
}

/** `held` are the data keys that a workload still reads. They stay as they are, also where the installer copies them from. */
function planKept(
  keeping: InstallerSecretFacts,
  { name, data }: KeptSecret,
  held: ReadonlySet<string>,
  isMounted: boolean,
): PlannedObject {
  const { spec, state, view, issuing, retires } = keeping;
  const ref = secretRef({ namespace: spec.defaultNamespace, name });
  const observed = view.get(ref);
  const [present, wanted] = [observed ? dataOf(observed) : new Map<string, Buffer>(), keptData(state, data, issuing)];
  const stays = (key: string): boolean => {
    const value = data.get(key);
    if (held.has(key)) return value !== undefined || isMounted;
    return value !== undefined && !retires && isWorking(keeping, value, present.get(key)?.toString() ?? "");
  };
  const staying = [...present.keys()].filter(stays);
  // Releases differ in what they call a kubeconfig. Of several names, the one that is there counts, or else the first.
  const kubeconfigs = [...data].flatMap(([key, { kind }]) => (kind === "kubeconfig" ? key : []));
  const unused = kubeconfigs.filter(
    (key, index) => !present.has(key) && (index > 0 || kubeconfigs.some((each) => present.has(each))),
  );
  const rendered = new Map([...data].filter(([key]) => !staying.includes(key) && !unused.includes(key)));
  const extra = [...present.keys()].filter((key) => !staying.includes(key) && !data.has(key));
  const differing = [...rendered].filter(([key]) => present.get(key)?.toString() !== wanted.get(key));
  const keysOf = (empty: boolean): string[] =>
    differing.flatMap(([key, { kind }]) => ((kind === "empty") === empty ? key : []));
  const [stale, surplus] = [keysOf(false), [...extra, ...keysOf(true)]];
  const reasons: Reason[] = [
    ...(stale.length > 0
      ? [{ code: "trust", message: `the installer reads ${some(stale)}, which is not current` } as const]
      : []),
    ...(surplus.length > 0
      ? [{ code: "extra-key", message: `the installer does not need ${some(surplus)}` } as const]
      : []),
  ];
  const line = { cluster: view.cluster, ref, observed };
  const verdict: Verdict = observed ? { action: reasons.length > 0 ? "update" : "keep", reasons } : CREATE;
  if (verdict.action === "keep") return { ...line, verdict };
  const lacking = [...rendered.keys()].find((key) => wanted.get(key) === undefined);
  if (lacking)
    return {
      ...line,
      verdict: blockedBy({ code: "missing-key", message: `state has nothing to put in ${lacking}` }, verdict),
    };
  if (observed?.immutable === true) return { ...line, verdict: blockedBy(IMMUTABLE, verdict) };
  if (!seesAllPods(spec, view)) return { ...line, verdict: blockedBy(UNSEEN, verdict) };
  const literal = Object.fromEntries(staying.map((key) => [key, dig(observed, "data", key)]));
  return { ...line, verdict, change: { ...line, phase: "trust", kind: "fill-secret", rendered, literal } };
}

export function planInstallerSecrets(keeping: InstallerSecretFacts): PlannedObject[] {
  const { spec, view, retires } = keeping;
  const holders = sharedSecretUsersOf(spec, view);
  // The installer may copy one of its Secrets into another, so nothing changes under a program that has yet to move.
  if (holders.some(({ workload, outcome }) => outcome.kind !== "skipped-ephemeral-data" && programOf(spec, workload)))
    return [];
  const held = new Set(holders.flatMap(({ reads }) => reads));
  return installerSecretNames(spec).flatMap((name): PlannedObject | never[] => {
    const ref = secretRef({ namespace: spec.defaultNamespace, name });
    const observed = view.get(ref);
    const key = spec.rewiring.otherKubeconfigs.get(name);
    const emptied = key ? { name, seed: false, data: new Map([[key, { kind: "empty" } as const]]) } : undefined;
    const kept = spec.migration?.installer.keeps.find((each) => each.name === name) ?? emptied;
    const isMounted = holders.some(({ secrets }) => secrets.includes(name));
    const isOurs = spec.outputs.some(
      (output) => output.cluster === view.cluster && keyOf(secretRef(output)) === keyOf(ref),
    );
    if (isOurs || (observed ? isLeftAlone(spec, observed) : !kept?.seed || !view.covers(ref))) return [];
    if (kept) return planKept(keeping, kept, held, isMounted);
    if (!retires || observed === undefined) return [];
    if (isMounted) return planKept(keeping, { name, seed: false, data: new Map() }, held, true);
    const place = { cluster: view.cluster, ref, observed };
    if (!seesAllPods(spec, view)) return { ...place, verdict: blockedBy(UNSEEN, ORPHAN) };
    return { ...place, verdict: ORPHAN, change: { ...place, phase: "cleanup", kind: "delete-shared" } };
  });
}

/** Those that are left alone, and that hold a private key or would have the installer write wrong caBundles. */
export function leftAloneWarnings({ spec, state, view }: InstallerSecretFacts): string[] {
  const { keeps = [], leaves } = spec.migration?.installer ?? {};
  return installerSecretNames(spec).flatMap((name) => {
    const object = secretInDefaultNamespace(spec, view, name);
    if (object === undefined || !isLeftAlone(spec, object)) return [];
    const entries = entriesOfObject(view.cluster, { object });
    const isStale = [...(keeps.find((each) => each.name === name)?.data ?? [])].some(([key, value]) => {
      const held = entries
        .flatMap((entry) => (entry.name === key ? entry.certificates : []))
        .map(({ fingerprint }) => fingerprint);
      return value.kind === "trust" && !sameSet(held, state.authorities.get(value.authority)?.trusted ?? []);
    });
    const faults = [
      ...(isStale ? ["does not hold the present CAs, so the installer's next run would write wrong caBundles"] : []),
      ...(entries.some(({ keys }) => keys.length > 0) ? ["holds a shared private key"] : []),
    ];
    return faults.length > 0 ? `${describeRef(refOf(object))} ${faults.join(", and ")}. ${leaves?.advice ?? ""}` : [];
  });
}

/** Files that are nobody's to issue, such as an external etcd's, go to a Secret of their own before the move. */
export function planCopiedFiles(spec: Spec, view: ClusterView): PlannedObject[] {
  const { carry } = spec.rewiring;
  if (carry === undefined || secretInDefaultNamespace(spec, view, carry)) return [];
  const entries = sharedSecretUsersOf(spec, view).flatMap(({ workload, outcome }) => {
    return (outcome.kind === "movable" ? replacedFilesOf(spec, workload) : []).flatMap(({ shared, own }) => {
      const value = dig(secretInDefaultNamespace(spec, view, shared.secret), "data", shared.file);
      return own.secret === carry && value ? [[own.file, value] as const] : [];
    });
  });
  const place = { cluster: view.cluster, ref: secretRef({ namespace: spec.defaultNamespace, name: carry }) };
  const filling = {
    kind: "fill-secret",
    observed: undefined,
    rendered: new Map(),
    literal: Object.fromEntries(entries),
  } as const;
  return entries.length > 0 ? [{ ...place, verdict: CREATE, change: { ...place, phase: "trust", ...filling } }] : [];
}
