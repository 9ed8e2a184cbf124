// Those who sign a CA with nobody's help: another authority of the profile, and Vault's PKI engine.
import type { KeyObject } from "node:crypto";
import { fail } from "../errors.js";
import type { KeyStores } from "../keys/stores.js";
import { type CaChain, chainAbove } from "../pki/ca-files.js";
import { Certificate, lifetimeFrom, readCertificates } from "../pki/certificate.js";
import type { SigningKey } from "../pki/keys.js";
import type { SignCa } from "../pki/x509.js";
import type { NewCa } from "../profile/spec.js";
import { aboveOf, caOf, expiryOf, NO_KEY, type State } from "../state/state.js";
import { span, YEAR } from "../text/time.js";
import { digList, digText } from "../yaml/read.js";

export interface CaOrder {
  readonly wanted: NewCa;
  readonly publicKey: KeyObject;
  /** The certificate that is to be signed again. */
  readonly renews?: Certificate;
  /** Opened only by a parent that needs a request. */
  readonly key: () => Promise<SigningKey>;
}

export type Parent = (order: CaOrder) => Promise<CaChain>;

/** `id` is the CA that signs. Its key is opened for the first order. */
export function authorityParent(keys: KeyStores, state: State, id: string, now: number): Parent {
  const ca = caOf(state, id);
  const open = async (): Promise<SignCa> =>
    (await import("../pki/x509.js")).signingCas(
      ca,
      await keys.open(state.cas.get(id)?.key ?? NO_KEY, ca.publicKey, `the CA ${ca.label}`),
    );
  let opened: Promise<SignCa> | undefined;
  return async ({ wanted, publicKey, renews }) => {
    const sign = await (opened ??= open());
    const pem = await sign(renews ?? wanted, publicKey, lifetimeFrom(now, wanted.validity, expiryOf(state, id)));
    return { certificate: new Certificate(pem), above: [ca, ...aboveOf(state, id)] };
  };
}

/** Vault cuts a life down to its mount's limit, which is 32 days until someone tunes it, and calls that a success. */
function refuseShortLife({ certificate, above }: CaChain, { validity }: NewCa, mount: string, now: number): void {
  const life = certificate.notAfter - now;
  if (life >= 0.99 * Math.min(validity, YEAR)) return;
  const remedy = above.some(({ notAfter }) => notAfter <= certificate.notAfter)
    ? "Its own CA ends then, so renew or replace that."
    : `Raise the mount's limit: vault secrets tune -max-lease-ttl=${Math.ceil(validity / 3_600_000)}h ${mount}`;
  fail(
    "signer",
    `Vault signed ${certificate.label} for only ${span(life)}, and the profile asks for ${span(validity)}. It was not stored.`,
    `${remedy}\nTo accept such a life, set the authority's validity to it: with a Karmada profile, the var caValidity.`,
    `vaultpki://${mount}`,
  );
}

export function vaultParent(keys: KeyStores, mount: string, now: number): Parent {
  return async ({ wanted, publicKey, renews, key }) => {
    const { createCaRequest } = await import("../pki/request.js");
    const answer = await (
      await keys.vault()
    ).call("have a CA signed", `${mount}/issuer/default/sign-intermediate`, {
      csr: await createCaRequest(renews ?? wanted, await key()),
      // Without these it drops the O, makes the CN a DNS name, and sets no path length.
      use_csr_values: true,
      exclude_cn_from_sans: true,
      max_path_length: wanted.pathLength,
      ttl: `${Math.ceil(wanted.validity / 1000)}s`,
    });
    const pems = [digText(answer, "certificate"), digText(answer, "issuing_ca"), ...digList(answer, "ca_chain")];
    const all = readCertificates(pems.join("\n")) ?? [];
    const certificate =
      all.find((each) => each.matchesKey(publicKey)) ??
      fail("signer", "Vault's answer has no certificate for our key.", "Check that the mount is a PKI engine.", mount);
    const chain = { certificate, above: chainAbove(certificate, all, now) };
    refuseShortLife(chain, wanted, mount, now);
    return chain;
  };
}
