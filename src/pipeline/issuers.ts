// The issuer of each authority, for one run.
import { CertgenError, fail } from "../errors.js";
import { MIB, readBytesIfPresent } from "../files/read.js";
import type { Inventory } from "../inventory/inventory.js";
import { clusterSignerIssuer, signerTrust } from "../issuers/cluster-signer.js";
import type { IssueOutcome, Issuer, LeafRequest, OfferedCas } from "../issuers/issuer.js";
import { readImport, signingAs } from "../issuers/local-ca.js";
import { mirrorIssuer } from "../issuers/mirror.js";
import { activeOrigin, isLocalCa, isSameOrigin, originOf } from "../issuers/origin.js";
import type { Api } from "../kube/api.js";
import type { Clusters } from "../kube/clusters.js";
import type { CaFiles } from "../pki/ca-files.js";
import type { Certificate } from "../pki/certificate.js";
import { schemeOf } from "../pki/key-uris.js";
import type { Snapshot } from "../plan/facts.js";
import { expectedFromState } from "../plan/trust/expected.js";
import { judgeLeaf } from "../plan/trust/leaves.js";
import type { AuthoritySpec, SignerSource } from "../profile/spec.js";
import { standIn } from "../render/material.js";
import { isRenewalOf } from "../state/renewals.js";
import { caOf, damaged, isBetterKey, type KeyRef, NO_KEY, type State } from "../state/state.js";
import { MINUTE } from "../text/time.js";
import type { Install } from "./install.js";
import type { Job } from "./job.js";

const SIGNER_TIMEOUT = 2 * MINUTE;

export class Issuers {
  #clusters: Promise<Clusters> | undefined;

  constructor(
    private readonly install: Install,
    private readonly snapshot: Snapshot,
    private readonly job: Job,
    private readonly inventory?: Inventory,
  ) {}

  #connect(): Promise<Clusters> {
    return (this.#clusters ??= this.install.clusters(this.snapshot.spec));
  }

  async #api({ cluster }: SignerSource): Promise<Api> {
    return this.job.asking?.through ?? (await this.#connect()).api(cluster);
  }

  async #imported(name: string, files: CaFiles, state: State): Promise<OfferedCas | undefined> {
    const held = state.authorities.get(name);
    const begins = this.job.rotating?.begins(name) === true;
    // What the key would be, told without reading it.
    const named: KeyRef =
      files.key === undefined
        ? NO_KEY
        : schemeOf(files.key)
          ? { kind: "uri", uri: files.key, from: files.key }
          : { kind: "pem", pem: standIn("key") };
    const { now } = this.snapshot;
    const renews = (certificate: Certificate): boolean =>
      certificate.isValidAt(now) &&
      (held?.trusted ?? []).some(
        (id) => isRenewalOf(state, id, { certificate, above: [] }) && certificate.notAfter > caOf(state, id).notAfter,
      );
    const takes = (certificate: Certificate): boolean =>
      held === undefined ||
      (begins && certificate.fingerprint !== held.active) ||
      (held.trusted.includes(certificate.fingerprint) &&
        isBetterKey(named, state.cas.get(certificate.fingerprint)?.key));
    // A copy under another root, beside the one in use, changes nothing until a rotation asks for it.
    const prefers = (certificate: Certificate): boolean =>
      held?.trusted.includes(certificate.fingerprint) === !begins || (!begins && renews(certificate));
    // Format 1, which has no authority bindings, called an imported CA its own.
    const isNew = held?.kind === "own" && held.rotation === undefined && state.ties.size > 0;
    const {
      keys,
      log: { warn },
    } = this.install.settings;
    if (this.job.mode !== "compare")
      return readImport(
        keys,
        files,
        { required: held === undefined || begins || isNew, takes, renews, prefers },
        now,
        warn,
      );
    // A comparison may run where the key is not. It takes the profile's word that there is one.
    const offer = await readImport(keys, files, { required: begins, takes: () => false, renews, prefers }, now, warn);
    return offer && { ...offer, key: named.kind === "none" ? undefined : named };
  }

  /** A rerun with nothing to ask for needs no kubeconfig. */
  async #needsSignerTrust(
    name: string,
    source: SignerSource,
    state: State,
    renew: ReadonlySet<string>,
  ): Promise<boolean> {
    const { mode, asking, sources } = this.job;
    if (asking?.through) return false;
    if (source.ca !== undefined) return mode !== "compare" || readBytesIfPresent(source.ca, MIB) !== undefined;
    if (sources.live && (await this.#connect()).contextOf(source.cluster) !== undefined) return true;
    if (mode === "compare") return false;
    const { spec, now } = this.snapshot;
    const held = state.authorities.get(name);
    if (held === undefined || (!held.rotation && !isSameOrigin(held, originOf(source)))) return true;
    const expected = expectedFromState(this.snapshot, state, this.install.settings.command);
    return [...spec.certificates.values()].some(
      (wanted) => wanted.authority === name && judgeLeaf(wanted, state, expected, renew, now).action !== "keep",
    );
  }

  #ofSource({ name, source, where }: AuthoritySpec, state: State, renew: ReadonlySet<string>): Issuer {
    switch (source.kind) {
      case "own":
      case "import":
        return {
          trust: () => Promise.resolve(source.kind === "import" ? this.#imported(name, source, state) : undefined),
          issue: this.signingAs(state, name),
        };
      case "mirror":
        return mirrorIssuer(source, this.inventory, this.snapshot.now);
      case "signer": {
        const { asking, signal } = this.job;
        const connect = (): Promise<Api> => this.#api(source);
        const timeout = asking?.timeouts(source).find(Boolean) ?? SIGNER_TIMEOUT;
        return {
          trust: async () =>
            (await this.#needsSignerTrust(name, source, state, renew))
              ? signerTrust(source, connect, where)
              : undefined,
          issue: clusterSignerIssuer(source, connect, {
            timeout,
            wait: Math.min(timeout, asking?.wait ?? Infinity),
            clock: this.install.settings.clock,
            signal,
          }),
        };
      }
    }
  }

  signingAs(state: State, authority: string): Issuer["issue"] {
    return signingAs(this.install.settings.keys, state, authority, this.snapshot.now);
  }

  /** Undefined if the old CA's store refuses and the rotation is forced: its key may be lost for good. */
  async signProbe(state: State, authority: string, request: LeafRequest): Promise<IssueOutcome | undefined> {
    const { active, rotation } = state.authorities.get(authority) ?? {};
    const issue = this.signingAs(state, authority);
    return issue(request).catch((error: unknown) => {
      const isStoreFault = error instanceof CertgenError && ["key-store", "ca-key-mismatch"].includes(error.code);
      if (!isStoreFault || active !== rotation?.from) throw error;
      if (!this.job.force)
        fail(
          error.code,
          error.message,
          `${error.remedy}\nIf the key is lost for good, add --force to begin the rotation without it.`,
        );
      this.install.log.warn(
        `--force: the old CA of ${authority} does not sign, so its servers will be restarted instead of reloaded.`,
      );
      return undefined;
    });
  }

  /** What each authority's source shows now. */
  async offers(state: State, renew: ReadonlySet<string>): Promise<Map<string, OfferedCas>> {
    const offers = new Map<string, OfferedCas>();
    for (const authority of this.snapshot.spec.authorities.values()) {
      const offer = await this.#ofSource(authority, state, renew).trust();
      if (offer) offers.set(authority.name, offer);
    }
    return offers;
  }

  /** Who issues for each authority. Until a rotation's stage `issue`, that is the old CA, whatever the profile says. */
  issuing(state: State): (authority: string) => Issuer["issue"] {
    const all = new Map(
      [...this.snapshot.spec.authorities].map(([name, authority]) => {
        const held = state.authorities.get(name);
        const ours = held && isLocalCa(activeOrigin(held, originOf(authority.source)));
        return [name, ours ? this.signingAs(state, name) : this.#ofSource(authority, state, new Set()).issue];
      }),
    );
    return (name) => all.get(name) ?? damaged(`the authority ${name} is missing`);
  }
}
