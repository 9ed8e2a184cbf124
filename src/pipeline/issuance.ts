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
import type { LeafIssuance, TrustIssuance } from "../plan/facts.js";
import { asSeenByUsers } from "../plan/rotation/stages.js";
import type { LeafStep } from "../plan/trust/leaves.js";
import type { CertificateSpec } from "../profile/spec.js";
import { materialOf } from "../render/material.js";
import { casInRotation, PROBE_CN } from "../state/probe-certificates.js";
import {
  caOf,
  damaged,
  plannedId,
  type State,
  type StoredCertificate,
  type Trust,
  withAuthority,
  withCa,
  withEntry,
} from "../state/state.js";
import type { Logger } from "../text/logger.js";
import { YEAR } from "../text/time.js";
import type { Issuers } from "./issuers.js";

/** Enough to keep every core making keys while the main thread encodes. */
const IN_FLIGHT = 128;
const REQUESTS_AT_ONCE = 64;

function withId<T extends Trust>(trust: T, planned: string, id: string): T {
  const real = (each: string): string => (each === planned ? id : each);
  const { active, trusted, rotation } = trust;
  return {
    ...trust,
    active: real(active),
    trusted: trusted.map(real),
    rotation: rotation && {
      ...rotation,
      to: real(rotation.to),
      incoming: rotation.incoming.map(real),
      added: rotation.added.map(real),
    },
  };
}

function resolved<T extends Trust>(table: ReadonlyMap<string, T>, name: string, id: string): ReadonlyMap<string, T> {
  const trust = table.get(name);
  return trust ? withEntry(table, name, withId(trust, plannedId(name), id)) : table;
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

  /** Gives a function that puts the new CA or key in a state, in the place of its planned id. */
  async #trustAnchor(issuance: TrustIssuance, issuers: Issuers): Promise<(state: State) => State> {
    if (issuance.kind === "ca") {
      const { certificate, key } = await this.#once(
        [issuance, issuance.source.keyStore && issuers.keyNameOf(issuance)],
        () => issuers.createCa(issuance),
      );
      return (state) => {
        if (key.kind === "uri" && [...state.cas.keys()].some((id) => caOf(state, id).keyId === certificate.keyId))
          fail(
            "key-store",
            `Another CA has or had this key, and ${issuance.name} needs one of its own.`,
            "Name another key in its keyStore.",
            key.uri,
          );
        return {
          ...withCa(state, certificate, { key }),
          authorities: resolved(state.authorities, issuance.name, certificate.fingerprint),
        };
      };
    }
    const { privateKey, publicKey } = await this.#once([issuance], () => generateKey(issuance.type));
    return (state) => ({
      ...state,
      keys: withEntry(state.keys, keyId(publicKey), { publicKey: publicPem(publicKey), key: pemRef(privateKey) }),
      keyPairs: resolved(state.keyPairs, issuance.name, keyId(publicKey)),
    });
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
  async make({ state: planned, issuance }: Plan, issuers: Issuers, now: number): Promise<State> {
    if (issuance.length === 0) return planned;
    const anchoring = issuance.flatMap((each) => ("name" in each ? this.#trustAnchor(each, issuers) : []));
    // If one fails, the run may start again. None may then still be making a key under this attempt's name.
    await Promise.allSettled(anchoring);
    const anchors = await Promise.all(anchoring);
    let state = anchors.reduce((next, add) => add(next), planned);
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
