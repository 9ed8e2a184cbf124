// What apply must not overwrite, and the little that it writes beyond diff's plan.
import { fail } from "../errors.js";
import { refuseExistingInstall } from "../install/lost-state.js";
import { bundleSlots } from "../inventory/ca-bundles.js";
import { entriesOfObject } from "../inventory/entries.js";
import { describeRef, installOf, isSecret, LAST_APPLIED, PROFILE_LABEL, refOf, revisionOf } from "../kube/objects.js";
import type { Snapshot } from "../pipeline/install.js";
import { type Gathered, requireReachable } from "../pipeline/sources.js";
import { type Certificate, readCertificates } from "../pki/certificate.js";
import { keyId } from "../pki/keys.js";
import { blocked, type Planned } from "../plan/objects.js";
import type { Reason } from "../report/report.js";
import { caOf, type State } from "../state/state.js";
import { markedSecrets } from "../workloads/old-layout.js";
import { digText } from "../yaml/read.js";

const ADOPT =
  "Run certgen adopt against it with an empty --state, or pass the state that made it. Nothing was written.";

/** Before anything is issued: state must not be missing from an install that exists, nor be older than it. */
export function checkState({ before, spec }: Snapshot, gathered: Gathered): void {
  if (before === undefined) {
    // What cannot be seen may be the install.
    const statuses = gathered.statuses.filter(({ name }) => name === spec.defaultCluster);
    requireReachable({ ...gathered, statuses });
    if (statuses[0]?.status === "skipped" && spec.outputs.some(({ cluster }) => cluster === spec.defaultCluster)) {
      const message = `There is no state, and ${spec.defaultCluster} was not checked for an existing install.`;
      fail("state-missing", message, "Pass the install's --state, or for a new install include that cluster.");
    }
    refuseExistingInstall(spec, gathered.inventory);
    return;
  }
  for (const { cluster, objects } of gathered.inventory.clusters.values()) {
    const later = objects.find((object) => installOf(object) === before.id && revisionOf(object) > before.revision);
    if (later) {
      const message = `It was written at revision ${revisionOf(later)}, and this state has ${before.revision}: the state is an old copy.`;
      fail(
        "state-stale",
        message,
        "Use the latest state. Nothing was written.",
        `${describeRef(refOf(later))} in ${cluster}`,
      );
    }
  }
}

function knows(state: State, certificate: Certificate): boolean {
  return (
    state.cas.has(certificate.fingerprint) ||
    [...state.cas.keys()].some((id) => certificate.isSignedBy(caOf(state, id)))
  );
}

function isForeign({ output, contents }: Planned, state: State): boolean {
  if (output?.holds.kind === "keyPair")
    return (
      contents?.key !== undefined &&
      contents.publicKey?.includes(keyId(contents.key)) === true &&
      !state.keys.has(keyId(contents.key))
    );
  const [certificate] = contents?.cert ?? [];
  return certificate !== undefined && !knows(state, certificate);
}

/** One of the control plane's own Secrets, from a CA that state knows, or about to be made. */
export function isOwnSecret(item: Planned, state: State): boolean {
  return item.output?.kind === "secret" && item.output.member === undefined && !isForeign(item, state);
}

/** Half of another install's Secrets replaced, or its caBundles, is worse than none: so this stops the whole run. */
export function refuseForeignInstall(
  { spec }: Snapshot,
  state: State,
  { inventory }: Gathered,
  items: readonly Planned[],
): void {
  // A copy of state can catch up in count through changes of its own, and still be from before.
  const later = items.find(({ verdict }) => verdict.reasons[0]?.code === "revision");
  if (later)
    fail(
      "state-stale",
      `It ${later.verdict.reasons[0]?.message ?? ""}.`,
      "Use the latest state. Nothing was written.",
      `${describeRef(later.ref)} in ${later.cluster}`,
    );
  // Among Secrets that are ours, a stranger is one edited Secret, and is blocked by itself.
  if (items.some((item) => isOwnSecret(item, state) && item.observed && installOf(item.observed) === state.id)) return;
  const home = inventory.clusters.get(spec.defaultCluster);
  const unknown = (object: NonNullable<Planned["observed"]>): boolean =>
    !entriesOfObject("", { object }).some(({ certificates }) =>
      certificates.some((certificate) => knows(state, certificate)),
    );
  const old = home && markedSecrets(spec, home).find(unknown);
  const item = items.find(
    (each) =>
      each.observed &&
      !spec.members.has(each.cluster) &&
      installOf(each.observed) !== state.id &&
      isForeign(each, state),
  );
  const [ref, cluster] = item ? [item.ref, item.cluster] : [old && refOf(old), spec.defaultCluster];
  if (ref)
    fail(
      "state-missing",
      "It is from a CA or key that state does not know.",
      ADOPT,
      `${describeRef(ref)} in ${cluster}`,
    );
}

/** `sawInstall`: this run has seen the install's own Secrets, so a caBundle of strangers is known to be wrong. */
export function guardItem(item: Planned, state: State, sawInstall: boolean): Planned {
  const { observed, verdict, output, target } = item;
  if (observed === undefined || verdict.action === "blocked" || verdict.action === "orphan") return item;
  if (target) {
    const held = bundleSlots(observed).flatMap(({ pem }) => readCertificates(pem) ?? []);
    const strangers =
      verdict.action !== "keep" && !sawInstall && held.length > 0 && !held.some((ca) => knows(state, ca));
    return strangers
      ? blocked(item, {
          code: "issuer",
          message: "trusts a CA that state does not know, and the install's Secrets were not seen in this run",
        })
      : item;
  }
  if (output === undefined || observed.kind === "Namespace") return item;
  const owner = installOf(observed);
  if (owner !== undefined && owner !== state.id) {
    return blocked(item, {
      code: "owner",
      message: `belongs to another install, of the profile ${observed.metadata.labels?.[PROFILE_LABEL] ?? "?"}`,
    });
  }
  if (isForeign(item, state))
    return blocked(item, {
      code: "issuer",
      message: "is from a CA or key that state does not know; adopt it, or delete the Secret",
    });
  const chores: Reason[] = [];
  if (owner === undefined) chores.push({ code: "metadata", message: "gets this install's label" });
  if (isSecret(observed) && digText(observed, "metadata", "annotations", LAST_APPLIED)?.match(/"(data|stringData)"/)) {
    chores.push({ code: "metadata", message: "loses the last-applied annotation, which holds a copy of its data" });
  }
  return chores.length > 0 && verdict.action === "keep"
    ? { ...item, verdict: { action: "update", reasons: chores } }
    : item;
}
