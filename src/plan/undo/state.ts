// What an undo goes by, what refuses it, and its two changes to state.
import { fail } from "../../errors.js";
import { entriesOfObject } from "../../inventory/entries.js";
import { type Certificate, readCertificate } from "../../pki/certificate.js";
import type { Lifetime } from "../../pki/go/parse.js";
import type { KeptValue, Spec } from "../../profile/spec.js";
import { expiryOf, hasKey, type State } from "../../state/state.js";
import type { CommandLine } from "../../text/command-line.js";
import { sameSet } from "../../text/lists.js";
import { DAY, day } from "../../text/time.js";
import { some } from "../../text/words.js";
import { secretInDefaultNamespace } from "../../workloads/rewiring/shared-secret-users.js";
import { digMapping } from "../../yaml/read.js";
import type { Facts, Snapshot } from "../facts.js";
import { isWithdrawn, stagesIn, withdraw } from "../rotation/stages.js";

/** Nothing renews what an undo gives back, so it must last at least this long. */
const SHORTEST_LIFE = 30 * DAY;

function valuesOf({ migration }: Spec): KeptValue[] {
  return (migration?.installer.layout?.secrets ?? []).flatMap(({ data }) => [...data.values()]);
}

export function originalCertificates({ originals }: State): Certificate[] {
  return (originals?.secrets ?? [])
    .flatMap((object) => entriesOfObject("", { object }))
    .flatMap(({ certificates }) => certificates.filter(({ isCA }) => !isCA));
}

export function hasUsableOriginals(state: State, now: number): boolean {
  return state.originals?.secrets !== undefined && originalCertificates(state).every(({ notAfter }) => notAfter > now);
}

/** Those of today's certificates that go into the installer's Secrets as they are, by id. */
export function reusedCertificates(spec: Spec, state: State): Map<string, Lifetime> {
  const ids = valuesOf(spec).flatMap((value) => (value.kind === "leaf" ? value.certificate : []));
  return new Map(
    ids.flatMap((id) => {
      const certificate = readCertificate(state.certificates.get(id)?.cert ?? "");
      return certificate ? [[id, certificate] as const] : [];
    }),
  );
}

/** The authorities that must first move onto another's CA, or are on their way there. */
export function toShare({ migration }: Spec, { authorities }: State): Map<string, string> {
  const pairs = [...(migration?.installer.layout?.sharesCa ?? [])].filter(([name, other]) => {
    const [own, shared] = [authorities.get(name), authorities.get(other)];
    return (
      own &&
      shared &&
      (own.rotation !== undefined || own.active !== shared.active || !sameSet(own.trusted, shared.trusted))
    );
  });
  return new Map(pairs);
}

/** What `migrate --rotate` took to its first stage for moves that did not finish. An undo takes that back itself. */
export function begunBeforeMoves({ rewiring }: Spec, state: State): string[] {
  const begun = [...stagesIn(state)].filter(([, stage]) => stage !== "none");
  const isEarly = begun.every(([name, stage]) => stage === "trust" || isWithdrawn(state, name));
  return rewiring.by === "pending" && isEarly ? begun.map(([name]) => name) : [];
}

/** The state once those have been taken back. */
export function withoutBegun(state: State, begun: readonly string[]): State {
  return begun.reduce((next, name) => withdraw(next, name, false), state);
}

export function refuseUndo({ spec, now }: Snapshot, state: State, isRebuilt: boolean, command: CommandLine): void {
  const { installer, administrator = "" } = spec.migration ?? {};
  const isOwnRotation = (name: string): boolean =>
    state.authorities.get(name)?.rotation?.to ===
    state.authorities.get(installer?.layout?.sharesCa.get(name) ?? "")?.active;
  const rotating = [...stagesIn(state)].flatMap(([name, stage]) =>
    stage === "none" || (state.authorities.has(name) && isOwnRotation(name)) ? [] : name,
  );
  if (rotating.length > 0 && begunBeforeMoves(spec, state).length === 0) {
    const target = rotating.length > 1 ? "all" : rotating.join();
    const remedy = `Finish it: ${command(["rotate-ca", target, "--auto"])}\nOr, before its stage drop, take it back: ${command(["rotate-ca", target, "--abort", "--auto"])}`;
    fail("rotation", `${some(rotating)} is in a rotation. Nothing was written.`, remedy);
  }
  if (!isRebuilt) return;
  if (installer?.layout === undefined)
    fail(
      "profile",
      `The installer's own Secrets are gone, and the profile does not say how ${installer?.name ?? ""} lays them out.`,
      'Add undo to that installer, as docs/reference/migrate.md says under "Other installers".',
    );
  const keyed = valuesOf(spec).flatMap((value) => (value.kind === "key" ? value.authority : []));
  const activeOf = (name: string): string => state.authorities.get(name)?.active ?? "";
  const stored = [...new Set(keyed)].filter((name) => state.cas.get(activeOf(name))?.key.kind === "uri");
  if (stored.length > 0)
    fail(
      "ca-key-missing",
      `The installer keeps its CAs' keys in a Secret, and the key of ${some(stored)} cannot leave its store. Nothing was written.`,
      `First rotate out of the store: ${command(["rotate-ca", "all", "--auto", "--set", "keyStore=none"])}`,
    );
  const main = spec.certificates.get(administrator)?.authority ?? "";
  if (!hasKey(state, activeOf(main)) || now >= expiryOf(state, activeOf(main)))
    fail(
      "ca-key-missing",
      `The CA of ${main} cannot sign the installer's certificate: it has expired, or its key is gone. Nothing was written.`,
      `First replace it: ${command(["rotate-ca", main, "--auto"])}`,
    );
  const ending = [...reusedCertificates(spec, state)].filter(([, { notAfter }]) => notAfter < now + SHORTEST_LIFE);
  const [first] = ending;
  if (first)
    fail(
      "usage",
      `The installer would get the certificate of ${first[0]}, which ends on ${day(first[1].notAfter)}, and nothing would renew it. Nothing was written.`,
      `First give those a long life: ${command(["apply", "--restart", "--set", "validity=5y", ...ending.flatMap(([id]) => ["--renew", id])])}`,
    );
}

export function beginUndo({ spec, survey, before }: Facts, state: State, isRebuilt: boolean): State {
  if (before?.vars.get(spec.migration?.vars.way ?? "") === "undoing") return state;
  const { secrets = [], templates = {} } = state.originals ?? {};
  if (isRebuilt) {
    // One from an earlier undo may be for an earlier token key.
    const certificates = [...state.certificates].filter(([id]) => spec.certificates.get(id)?.keyPair === undefined);
    return { ...state, certificates: new Map(certificates), originals: { templates } };
  }
  const view = survey?.inventory.clusters.get(spec.defaultCluster);
  const carried = view && secretInDefaultNamespace(spec, view, spec.rewiring.carry ?? "");
  const held = secrets.flatMap((secret) => Object.values(digMapping(secret, "data")));
  const returnsCarried = carried && Object.values(digMapping(carried, "data")).every((value) => held.includes(value));
  return { ...state, originals: { secrets, templates, returnsCarried } };
}

/** The installer has its keys again, so the copies go. */
export function endUndo(state: State): State {
  const { secrets, templates = {}, returnsCarried } = state.originals ?? {};
  const isEnded = secrets === undefined && Object.keys(templates).length === 0;
  return isEnded ? state : { ...state, originals: { templates: {}, returnsCarried } };
}
