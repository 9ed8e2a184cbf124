// issue and verify: making the keys and certificates that a plan asks for.
import { createPublicKey, type KeyObject } from "node:crypto";
import pMap from "p-map";
import { CertgenError, fail } from "../errors.js";
import { newRequest } from "../issuers/cluster-signer.js";
import type { Issuer, SignerAnswer } from "../issuers/issuer.js";
import { acceptAnswer, requestDigest, verified } from "../issuers/verify.js";
import { pemRef } from "../keys/pem.js";
import type { Certificate } from "../pki/certificate.js";
import { digest } from "../pki/digest.js";
import { generateKey, keyId, privatePem, publicPem, readPrivateKey } from "../pki/keys.js";
import type { Plan } from "../plan/draft.js";
import type { CaIssuance, LeafIssuance, TrustIssuance } from "../plan/facts.js";
import { asSeenByUsers } from "../plan/rotation/stages.js";
import type { LeafStep } from "../plan/trust/leaves.js";
import type { CertificateSpec } from "../profile/spec.js";
import { materialOf } from "../render/material.js";
import { casInRotation, PROBE_CN } from "../state/probe-certificates.js";
import {
  caOf,
  damaged,
  type KeyRef,
  plannedId,
  requestOf,
  type State,
  type StoredCertificate,
  type Trust,
  withAuthority,
  withEntry,
  withIds,
  withRequests,
} from "../state/state.js";
import { groupBy } from "../text/lists.js";
import type { Logger } from "../text/logger.js";
import { YEAR } from "../text/time.js";
import { type CaIssuer, CAS_AT_ONCE } from "./ca-issuance.js";
import type { Issuers } from "./issuers.js";

/** Enough to keep every core making keys while the main thread encodes. */
const IN_FLIGHT = 128;
const REQUESTS_AT_ONCE = 64;

/** The table, with each made CA or key in the place of its planned id. `made` is by name. */
function resolved<T extends Trust>(table: ReadonlyMap<string, T>, made: ReadonlyMap<string, string>): Map<string, T> {
  return new Map(
    [...table].map(([name, trust]) => [
      name,
      made.has(name) ? withIds(trust, (id) => (id === plannedId(name) ? (made.get(name) ?? id) : id)) : trust,
    ]),
  );
}

/** If one fails, the run may start again. None may then still be making a key under this attempt's name. */
async function allOrNone<T, Made>(items: readonly T[], make: (item: T) => Promise<Made>): Promise<Made[]> {
  const started: Promise<Made>[] = [];
  const start = (item: T, index: number): Promise<Made> => (started[index] = make(item));
  return pMap(items, start, { concurrency: CAS_AT_ONCE }).finally(() => Promise.allSettled(started));
}

function refuseReusedKey(used: Set<string>, name: string, key: KeyRef, id: string): void {
  if (key.kind === "uri" && used.has(id))
    fail(
      "key-store",
      `Another CA has or had this key, and ${name} needs one of its own.`,
      "Name another key in its keyStore.",
      key.uri,
    );
  used.add(id);
}

/** A CA whose constraints forbid one gets none, and its servers are restarted instead. */
async function withProbeCertificates(start: State, name: string, issuers: Issuers): Promise<State> {
  let state = start;
  const authority = state.authorities.get(name);
  for (const active of authority ? casInRotation(authority) : []) {
    const stored = state.cas.get(active);
    if (authority === undefined || stored === undefined || stored.witness) continue;
    const { publicKey, privateKey } = await generateKey("ecdsa-p256");
    const wanted = {
      role: "client",
      cn: PROBE_CN,
      o: [],
      sans: [],
      key: "ecdsa-p256",
      validity: 100 * YEAR,
    } as const;
    const outcome = await issuers.signProbe(withAuthority(state, name, { ...authority, active }), name, {
      wanted,
      publicKey,
    });
    const witness = outcome?.kind === "issued" ? { cert: outcome.pem, key: privatePem(privateKey) } : undefined;
    state = { ...state, cas: withEntry(state.cas, active, { ...stored, witness }) };
  }
  return state;
}

async function keyFor(
  { user, keyPair, key }: CertificateSpec,
  state: State,
): Promise<{ publicKey: KeyObject; privateKey?: KeyObject }> {
  if (user?.publicKey !== undefined) return { publicKey: createPublicKey(user.publicKey) };
  if (keyPair === undefined) return generateKey(key);
  const privateKey =
    readPrivateKey(materialOf(state, { kind: "keyPair", keyPair })?.key ?? "") ??
    damaged(`the key of ${keyPair} cannot be read`);
  return { privateKey, publicKey: createPublicKey(privateKey) };
}

/** It lasts for one run. When another run commits first and the plan is made again, nothing is made or signed twice. */
export class IssuanceCache {
  readonly #made = new Map<string, Promise<unknown>>();

  #once<T>(what: unknown[], make: () => Promise<T>): Promise<T> {
    const key = digest(what);
    const made = (this.#made.get(key) as Promise<T> | undefined) ?? make();
    this.#made.set(key, made);
    made.catch(() => this.#made.delete(key));
    return made;
  }

  /** What was made for a state that has been stored is that state's, and must not be used again. */
  clear(): void {
    this.#made.clear();
  }

  /** Level by level, since each is signed by one of the level above. */
  async #withCas(start: State, all: readonly CaIssuance[], issuer: CaIssuer): Promise<State> {
    const stored = all.some(({ source }) => source.keyStore) ? [...start.cas.keys()] : [];
    const used = new Set(stored.map((id) => caOf(start, id).keyId));
    const once = <T>(each: CaIssuance, state: State, make: () => Promise<T>): Promise<T> =>
      this.#once([each, each.source.keyStore && issuer.keyNameOf(each), issuer.parentCa(each.source, state)], make);
    const asked = await allOrNone(
      all.filter(({ kind }) => kind === "ca-request"),
      async (each) =>
        [
          each.name,
          { ...requestOf(start, each.name), made: await once(each, start, () => issuer.request(each)) },
        ] as const,
    );
    for (const [name, { made }] of asked) refuseReusedKey(used, name, made.key, made.keyId);
    let state = withRequests(start, asked);
    const levels = groupBy(
      all.filter(({ kind }) => kind === "ca"),
      ({ source }) => source.pathLength,
    );
    for (const [, level] of [...levels].sort(([a], [b]) => b - a)) {
      const above = state;
      const made = await allOrNone(level, async (each) => ({
        ...each,
        ...(await once(each, above, () => issuer.create(each, above))),
      }));
      const cas = new Map(state.cas);
      for (const { name, source, certificate, above: chain, key } of made) {
        refuseReusedKey(used, name, key, certificate.keyId);
        const under = source.signedBy && { above: chain.map(({ pem }) => pem), signedBy: source.signedBy.uri };
        cas.set(certificate.fingerprint, { cert: certificate.pem, key, ...under });
      }
      const ids = new Map(made.map(({ name, certificate }) => [name, certificate.fingerprint]));
      // A request that the profile no longer asks for is over once there is another CA.
      state = withRequests(
        { ...state, cas, authorities: resolved(state.authorities, ids) },
        made.map(({ name }) => [name, undefined]),
      );
    }
    return state;
  }

  /** Gives a function that puts the new keys in a state. */
  async #keyPairs(all: readonly TrustIssuance[]): Promise<(state: State) => State> {
    const made = await Promise.all(
      all
        .flatMap((each) => (each.kind === "key-pair" ? each : []))
        .map(async (each) => ({ ...each, ...(await this.#once([each], () => generateKey(each.type))) })),
    );
    const keys = made.map(
      ({ publicKey, privateKey }) =>
        [keyId(publicKey), { publicKey: publicPem(publicKey), key: pemRef(privateKey) }] as const,
    );
    const ids = new Map(made.map(({ name, publicKey }) => [name, keyId(publicKey)]));
    return (state) => ({ ...state, keys: new Map([...state.keys, ...keys]), keyPairs: resolved(state.keyPairs, ids) });
  }

  async #leaf(
    { certificate: wanted, endsBy }: LeafIssuance,
    issue: Issuer["issue"],
    state: State,
    ca: Certificate,
    now: number,
  ): Promise<StoredCertificate> {
    const { publicKey, privateKey } = await keyFor(wanted, state);
    const outcome = await issue({ wanted, publicKey, endsBy });
    if (outcome.kind !== "issued")
      fail("verification", `${wanted.id} was not issued. ${outcome.message}`, outcome.remedy);
    return verified({ ...wanted, byRequest: false }, outcome.pem, privateKey ?? publicKey, [ca], now);
  }

  /** The plan's state, with everything made. The same object if there was nothing to make. */
  async make({ state: planned, issuance }: Plan, issuers: Issuers, caIssuer: CaIssuer, now: number): Promise<State> {
    if (issuance.length === 0) return planned;
    const anchors = issuance.filter((each) => "name" in each);
    const [withCas, addKeyPairs] = await Promise.all([
      this.#withCas(
        planned,
        anchors.filter((each) => each.kind !== "key-pair"),
        caIssuer,
      ),
      this.#keyPairs(anchors),
    ]);
    let state = addKeyPairs(withCas);
    for (const each of issuance)
      if (each.kind === "probe-certificates") state = await withProbeCertificates(state, each.authority, issuers);
    const ahead = asSeenByUsers(state);
    const forComponents = { view: state, issuerOf: issuers.issuing(state) };
    const forUsers = ahead === state ? forComponents : { view: ahead, issuerOf: issuers.issuing(ahead) };
    const one = async (leaf: LeafIssuance): Promise<[string, StoredCertificate]> => {
      const { kind, certificate: wanted, endsBy } = leaf;
      const { id, authority, user } = wanted;
      if (kind === "request")
        return [id, { ...state.certificates.get(id), pending: await newRequest(state.name, wanted) }];
      const { view, issuerOf } = user ? forUsers : forComponents;
      const ca = caOf(state, view.authorities.get(authority)?.active ?? "");
      return [
        id,
        await this.#once([id, requestDigest(wanted), ca.fingerprint, endsBy, user?.publicKey], () =>
          this.#leaf(leaf, issuerOf(authority), state, ca, now),
        ),
      ];
    };
    const due = issuance.filter((each) => "certificate" in each);
    const leaves = await pMap(due, one, { concurrency: IN_FLIGHT });
    return { ...state, certificates: new Map([...state.certificates, ...leaves]) };
  }
}

/** Asks clusters' signers for what is pending. No lock is held meanwhile. An answer that fails its check is a refusal. */
export async function collectAnswers(
  { leaves, expected }: Plan,
  state: State,
  issuers: Issuers,
  log: Logger,
): Promise<Map<string, SignerAnswer>> {
  const issuerOf = issuers.issuing(state);
  const answers = new Map<string, SignerAnswer>();
  const one = async ({ certificate: wanted }: LeafStep): Promise<void> => {
    const pending = state.certificates.get(wanted.id)?.pending;
    if (pending === undefined) return;
    log.note(`Asking the signer of ${wanted.authority} for ${wanted.id}, as ${pending.request}.`);
    let outcome = await issuerOf(wanted.authority)({ wanted, publicKey: createPublicKey(pending.key), pending });
    try {
      const cas = expected.authorities.get(wanted.authority)?.issuers ?? [];
      if (outcome.kind === "issued") acceptAnswer(wanted, pending, outcome.pem, cas, Date.now());
    } catch (error) {
      if (!(error instanceof CertgenError)) throw error;
      outcome = { kind: "refused", message: error.message, remedy: error.remedy };
    }
    answers.set(wanted.id, { ...outcome, request: pending.request });
  };
  const waiting = leaves.filter(({ action }) => action === "pending");
  await pMap(waiting, one, { concurrency: REQUESTS_AT_ONCE });
  return answers;
}
