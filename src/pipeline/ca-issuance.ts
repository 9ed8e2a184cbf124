// Making CAs' keys and requests, and having each CA signed by whom the profile says.
import pMap from "p-map";
import { explainOrRethrow, fail } from "../errors.js";
import { type CaAnswer, changesIn, checkAnswer } from "../issuers/ca-answer.js";
import { selfSigned } from "../issuers/local-ca.js";
import { authorityParent, type CaOrder, type Parent, vaultParent } from "../issuers/parents.js";
import { type CaChain, firstToEnd } from "../pki/ca-files.js";
import { digest } from "../pki/digest.js";
import { keyId, type SigningKey } from "../pki/keys.js";
import type { CaIssuance, CaRenewal, Snapshot } from "../plan/facts.js";
import { parentCaOf } from "../plan/trust/hierarchy.js";
import type { NewCa } from "../profile/spec.js";
import { isRenewalOf } from "../state/renewals.js";
import { caOf, type CaRequest, expiryOf, type KeyRef, NO_KEY, type State } from "../state/state.js";
import { day } from "../text/time.js";
import type { Install } from "./install.js";

export const CAS_AT_ONCE = 32;

export interface MadeCa extends CaChain {
  readonly key: KeyRef;
}

/** It lasts for one attempt. */
export class CaIssuer {
  readonly #parents = new Map<string, Parent>();

  constructor(
    private readonly install: Install,
    private readonly snapshot: Snapshot,
  ) {}

  /** What a new CA's key is called in a store. It follows from what is stored, and so outlasts a run that is killed. */
  keyNameOf({ name, source }: CaIssuance): string {
    const { before, spec } = this.snapshot;
    const { trusted, retired } = before?.authorities.get(name) ?? {};
    // Adopted state has forgotten the CAs that were retired, whose keys may still lie in the store.
    const adoption = before?.adopted === undefined ? [] : [before.adoptionId ?? before.adopted];
    const [entry, ...member] = name.split("/");
    const mark = digest([
      before?.id ?? this.install.store.seedId,
      trusted,
      retired,
      source.key,
      ...adoption,
      ...member,
    ]);
    return ["certgen", spec.name, entry, ...member, mark.slice(0, 12)].join("-");
  }

  /** The CA in `state` that is to sign this one, if an authority of the profile does. */
  parentCa({ signedBy, pathLength }: NewCa, state: State): string | undefined {
    return signedBy?.authority && parentCaOf(state, signedBy.authority, pathLength, this.snapshot.now);
  }

  async #makeKey(issuance: CaIssuance): Promise<{ ref: KeyRef; key: SigningKey }> {
    const { settings, store } = this.install;
    const { key: type, keyStore, cn } = issuance.source;
    const beforeMaking = async (): Promise<void> => {
      settings.connections.beforeWrite?.();
      if (this.snapshot.before === undefined) await store.persistInstallId();
    };
    return settings.keys.make({ name: this.keyNameOf(issuance), beforeMaking, type, store: keyStore }, `the CA ${cn}`);
  }

  async #sign(name: string, order: CaOrder, state: State): Promise<CaChain> {
    const [{ keys, log }, { spec, now }] = [this.install.settings, this.snapshot];
    const { wanted, renews } = order;
    const { uri = "", mount = "" } = wanted.signedBy ?? {};
    const id = this.parentCa(wanted, state);
    const parent =
      this.#parents.get(id ?? uri) ?? (id ? authorityParent(keys, state, id, now) : vaultParent(keys, mount, now));
    this.#parents.set(id ?? uri, parent);
    const chain = await parent(order);
    const answer: CaAnswer = { ...chain, name, wanted, renews };
    // Another machine dates it, later than this run began.
    await checkAnswer(spec, answer, id ? now : Math.max(now, Date.now()), uri);
    if (id) return chain;
    for (const change of await changesIn(answer, now)) log.warn(`${uri}, which signed ${name}, ${change}.`);
    if (!chain.above.at(-1)?.isSelfSigned)
      log.warn(
        `${uri} did not give its root, so nothing that is to hold the root has it. Import the root into that mount.`,
      );
    return chain;
  }

  async create(issuance: CaIssuance, state: State): Promise<MadeCa> {
    const { name, source: wanted } = issuance;
    const { ref, key } = await this.#makeKey(issuance);
    if (wanted.signedBy === undefined)
      return { certificate: await selfSigned(wanted, key, this.snapshot.now), above: [], key: ref };
    const order = { wanted, publicKey: key.publicKey, key: () => Promise.resolve(key) };
    return { ...(await this.#sign(name, order, state)), key: ref };
  }

  async request(issuance: CaIssuance): Promise<NonNullable<CaRequest["made"]>> {
    const [{ ref, key }, { createCaRequest }] = await Promise.all([
      this.#makeKey(issuance),
      import("../pki/request.js"),
    ]);
    return { key: ref, keyId: keyId(key.publicKey), csr: await createCaRequest(issuance.source, key) };
  }

  async #renew({ name, source: wanted, id }: CaRenewal, state: State): Promise<CaChain> {
    const { keys, command } = this.install.settings;
    const renews = caOf(state, id);
    const { publicKey } = renews;
    const key = (): Promise<SigningKey> => keys.open(state.cas.get(id)?.key ?? NO_KEY, publicKey, `the CA of ${name}`);
    const chain = await this.#sign(name, { wanted, publicKey, renews, key }, state);
    const { uri = "", authority } = wanted.signedBy ?? {};
    const rotate = `Replace it: ${command(["rotate-ca", name])}`;
    if (authority === undefined && !isRenewalOf(state, id, chain))
      fail("signer", `${uri} now signs under another root, or with another subject.`, rotate);
    const { notAfter } = firstToEnd(chain);
    if (authority === undefined && notAfter < expiryOf(state, id))
      fail("signer", `${uri} signs only until ${day(notAfter)}.`, rotate);
    return chain;
  }

  /** By CA. A parent that does not sign must not keep the rest of the run from its work, so that is an answer too. */
  async renewAll(renewals: readonly CaRenewal[], state: State): Promise<Map<string, CaChain | string>> {
    const one = async (each: CaRenewal): Promise<[string, CaChain | string]> => [
      each.id,
      await this.#renew(each, state).catch(explainOrRethrow),
    ];
    return new Map(await pMap(renewals, one, { concurrency: CAS_AT_ONCE }));
  }
}
