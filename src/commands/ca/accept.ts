// Taking in what a company's CA has signed. It changes state alone, and only if every answer is sound.
import { fail } from "../../errors.js";
import { type CaAnswer, changesIn, checkAnswer } from "../../issuers/ca-answer.js";
import { Install } from "../../pipeline/install.js";
import type { Settings } from "../../pipeline/settings.js";
import { bestFirst, chainAbove, firstToEnd, lowestOf, readCertificateFile } from "../../pki/ca-files.js";
import { Certificate, distinct, isSameCa } from "../../pki/certificate.js";
import type { Snapshot } from "../../plan/facts.js";
import { openRequests, pendingRequests, requestCommand } from "../../plan/trust/requests.js";
import { declaredAuthority, parentOf } from "../../profile/spec.js";
import { isRenewalOf, withRenewals } from "../../state/renewals.js";
import {
  aboveOf,
  caOf,
  expiryOf,
  requestOf,
  type State,
  withAuthority,
  withCa,
  withRequests,
} from "../../state/state.js";
import type { CommandLine } from "../../text/command-line.js";
import { DAY, day, span, timestamp } from "../../text/time.js";
import { some } from "../../text/words.js";

export interface AcceptRequest {
  readonly files: readonly string[];
  /** The file of the root that every chain must end in. */
  readonly root: string | undefined;
  readonly dryRun: boolean | undefined;
}

export interface AcceptedCa {
  readonly name: string;
  /** `create`: the authority's first CA. `successor`: it waits for its rotation. `renew`: the same CA, signed again. */
  readonly action: "create" | "successor" | "renew" | "keep";
  readonly fingerprint: string;
  /** When the first CA of its chain ends. */
  readonly notAfter: string;
  readonly root: { readonly cn: string; readonly fingerprint: string };
  /** What the signer did otherwise than it was asked. */
  readonly changes: readonly string[];
}

export interface AcceptReport {
  readonly accepted: readonly AcceptedCa[];
  /** The authorities that still wait for an answer. */
  readonly pending: readonly string[];
  readonly next: readonly string[];
}

interface Given {
  /** By file. */
  readonly files: ReadonlyMap<string, readonly Certificate[]>;
  readonly pinned: readonly Certificate[] | undefined;
}

/** A key that an answer may be for. */
interface OwnKey {
  readonly name: string;
  readonly keyId: string;
  /** The CA that has it already. */
  readonly id?: string;
}

interface Match extends CaAnswer {
  readonly file: string;
  readonly id: string | undefined;
}

function ownKeys({ spec }: Snapshot, state: State): OwnKey[] {
  const asked = openRequests(spec, state).flatMap(([name, { made }]) => (made ? { name, keyId: made.keyId } : []));
  const held = [...spec.authorities.values()]
    .filter((authority) => parentOf(authority)?.authority === undefined)
    .flatMap(({ name }) =>
      (state.authorities.get(name)?.trusted ?? []).map((id) => ({ name, id, keyId: caOf(state, id).keyId })),
    );
  return [...asked, ...held.filter(({ id }) => !caOf(state, id).isSelfSigned)];
}

/** Each answer is found by its key, whatever its file is called. A root that state knows need not be given again. */
function matchAnswers(snapshot: Snapshot, state: State, { files, pinned }: Given): Match[] {
  const { spec, now } = snapshot;
  const given = distinct([...files.values()].flat());
  const waiting = openRequests(spec, state).flatMap(([, { answer }]) => answer?.above ?? []);
  const inUse = [...state.authorities.values()].flatMap(({ active }) => aboveOf(state, active));
  const known = pinned ? [] : [...inUse, ...waiting.map((pem) => new Certificate(pem))];
  const others = distinct([...given, ...known]).filter((each) => !pinned?.some((root) => isSameCa(root, each)));
  const pool = [...(pinned ?? []), ...others];
  return ownKeys(snapshot, state).flatMap(({ name, keyId, id }): Match[] => {
    const [certificate] = bestFirst(
      given.filter((each) => each.keyId === keyId),
      now,
    );
    if (certificate === undefined) return [];
    const [file = ""] =
      [...files].find(([, all]) => all.some(({ fingerprint }) => fingerprint === certificate.fingerprint)) ?? [];
    const { source } = declaredAuthority(spec, name) ?? {};
    const wanted = source?.kind === "own" ? source : { pathLength: 0 };
    const renews = id === undefined ? undefined : caOf(state, id);
    return [{ name, file, id, certificate, above: chainAbove(certificate, pool, now), wanted, renews }];
  });
}

/** In each file, the lowest certificate must be an answer, or above one. A root is never an answer. */
function refuseStrangers(matches: readonly Match[], { files }: Given, command: CommandLine): void {
  const used = new Set(matches.flatMap(({ certificate, above }) => [certificate, ...above].map(({ keyId }) => keyId)));
  for (const [file, all] of files) {
    const lowest = lowestOf(all);
    const [stranger] = lowest.some(({ keyId }) => used.has(keyId)) ? [] : lowest;
    if (stranger && (matches.length === 0 || !stranger.isSelfSigned))
      fail(
        "ca-key-mismatch",
        `${stranger.label} is for none of this install's keys, and has signed none of them. Nothing was stored.`,
        `Check --state, and that the signer had the present request: ${requestCommand(command)}\nA request is lost with the state that made it.`,
        file,
      );
  }
}

function checkRoot({ name, file, certificate, above }: Match, { pinned }: Given): void {
  const top = above.at(-1) ?? certificate;
  const issuer = top.issuer.replaceAll("\n", ", ");
  if (pinned && !pinned.some(({ fingerprint }) => fingerprint === top.fingerprint))
    fail(
      "ca-invalid",
      `The chain of ${name} does not lead to ${some(pinned.map(({ label }) => label))}: it ends at ${top.label}, issued by ${issuer}.`,
      "Nothing was stored. Add the CAs between the two, or have the request signed under that root.",
      file,
    );
  if (!top.isSelfSigned)
    fail(
      "ca-invalid",
      `The chain of ${name} is not whole: it lacks ${issuer}, which signed ${top.label}.`,
      "Nothing was stored. Name the files of the CAs above it too, and the root's as --root FILE.",
      file,
    );
}

function checkRenewal(state: State, match: Match, command: CommandLine): void {
  const { name, file, id, certificate, renews } = match;
  if (id === undefined || renews === undefined || state.cas.has(certificate.fingerprint)) return;
  if (!isRenewalOf(state, id, match))
    fail(
      "ca-changed",
      `It has the key of the present CA of ${name}, and ${isSameCa(renews, certificate) ? "is under another root" : "another subject"}. Nothing was stored.`,
      `Have it signed as before. To change that takes a rotation, which makes a new request: ${command(["rotate-ca", name, "--stage", "trust"])}`,
      file,
    );
  const [ends, ended] = [firstToEnd(match).notAfter, expiryOf(state, id)];
  if (ends < ended)
    fail(
      "ca-invalid",
      `Its chain ends on ${day(ends)}, before the present CA of ${name} does, on ${day(ended)}.`,
      "Nothing was stored. Have it signed for longer.",
      file,
    );
}

/** OpenSSL signs for 30 days unless it is told otherwise, and a person would hardly sign again in time. */
const SHORTEST_LIFE = 45 * DAY;

function checkLife(match: Match, now: number): void {
  const [first, { validity = 0 }] = [firstToEnd(match), match.wanted];
  if (match.id !== undefined || first.notAfter - now >= Math.min(validity / 2, SHORTEST_LIFE)) return;
  fail(
    "ca-invalid",
    `${first.label} has only ${span(first.notAfter - now)} left, and the profile asks ${span(validity)} for ${match.name}.`,
    "Nothing was stored. Have it signed for longer.\nTo accept such a life, set the authority's validity to it: with a Karmada profile, the var caValidity.",
    match.file,
  );
}

function withAnswer({ spec }: Snapshot, state: State, match: Match): [State, AcceptedCa["action"]] {
  const { name, id, certificate } = match;
  const [above, { fingerprint, pem }] = [match.above.map((each) => each.pem), certificate];
  if (id !== undefined) {
    // State that was adopted has the CA, and not the root above it.
    const isNews = fingerprint === id ? above.join() !== state.cas.get(id)?.above?.join() : !state.cas.has(fingerprint);
    return isNews ? [withRenewals(state, new Map([[id, match]])), "renew"] : [state, "keep"];
  }
  const request = requestOf(state, name);
  if (request?.answer?.cert === pem) return [state, "keep"];
  if (state.authorities.has(name))
    return [withRequests(state, [[name, { ...request, answer: { cert: pem, above } }]]), "successor"];
  const signedBy = parentOf(declaredAuthority(spec, name))?.uri;
  const stored = withCa(withRequests(state, [[name, undefined]]), certificate, { ...request?.made, above, signedBy });
  return [withAuthority(stored, name, { kind: "own", active: fingerprint, trusted: [fingerprint] }), "create"];
}

function nextSteps({ spec }: Snapshot, state: State, accepted: readonly AcceptedCa[], command: CommandLine): string[] {
  const [open, pending] = [openRequests(spec, state), pendingRequests(spec, state)];
  if (pending.length > 0) return [`Still to be signed: ${some(pending)}.`];
  const target = open.some(([, { all }]) => all) ? ["all"] : open.map(([name]) => name);
  const isMigrating = spec.migration !== undefined && state.originals !== undefined && spec.rewiring.by === undefined;
  const had = (action: AcceptedCa["action"]): boolean => accepted.some((each) => each.action === action);
  const line = (...words: string[]): string => command(words, { bare: true });
  if (isMigrating)
    return [`Go on with the migration, as you began it: ${line("migrate", ...(open.length > 0 ? ["--rotate"] : []))}`];
  return [
    ...target.map((name) => `Begin the rotation: ${line("rotate-ca", name, "--auto")}`),
    ...(had("create") ? ["Now run the command that asked for these CAs again."] : []),
    ...(had("renew")
      ? [
          `Write it to every bundle, and restart what does not reread that: ${line("apply", "--restart")}`,
          "A kubeconfig that was handed out holds the old certificate, and stops at the end of that unless it has the root. Hand out new ones.",
        ]
      : []),
  ];
}

export async function acceptCas(settings: Settings, { files, root, dryRun }: AcceptRequest): Promise<AcceptReport> {
  const { command } = settings;
  const install = await Install.open(settings);
  await install.readExisting();
  const given = {
    files: new Map<string, Certificate[]>(),
    pinned: root === undefined ? undefined : await readCertificateFile({ cert: root }),
  };
  for (const file of files) given.files.set(file, await readCertificateFile({ cert: file }));
  return install.transact(async (snapshot) => {
    const { spec, before = fail("state-missing", "The state is gone.", "Check --state."), now } = snapshot;
    let state = before;
    const accepted: AcceptedCa[] = [];
    const matches = matchAnswers(snapshot, before, given);
    for (const match of matches) checkRoot(match, given);
    refuseStrangers(matches, given, command);
    for (const match of matches) {
      const { name, certificate, above, file } = match;
      checkRenewal(before, match, command);
      await checkAnswer(spec, match, now, file);
      checkLife(match, now);
      const [next, action] = withAnswer(snapshot, state, match);
      const { cn, fingerprint } = above.at(-1) ?? certificate;
      const changes = action === "keep" || certificate.fingerprint === match.id ? [] : await changesIn(match, now);
      accepted.push({
        name,
        action,
        fingerprint: certificate.fingerprint,
        notAfter: timestamp(firstToEnd(match).notAfter),
        root: { cn, fingerprint },
        changes,
      });
      state = next;
    }
    if (state !== before && !dryRun) await install.store.commit(before, { ...state, revision: before.revision + 1 });
    return {
      accepted,
      pending: pendingRequests(spec, state),
      next: dryRun ? [] : nextSteps(snapshot, state, accepted, command),
    };
  });
}
