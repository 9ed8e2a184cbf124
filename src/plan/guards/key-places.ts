// Where a CA's key would go, beside state.
import { schemeOf } from "../../pki/key-uris.js";
import type { Spec, Where } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import type { Guard } from "../draft.js";

interface Placement {
  readonly authority: string;
  readonly secret: string;
  /** The installer reads it there. */
  readonly installer?: string;
  readonly where?: Where;
}

export function caKeyPlacements({ outputs, migration }: Spec): Placement[] {
  const { name: installer = "", keeps = [] } = migration?.installer ?? {};
  return [
    ...keeps.flatMap(({ name: secret, data }) =>
      [...data.values()].flatMap((value) =>
        value.kind === "key" ? { authority: value.authority, secret, installer } : [],
      ),
    ),
    ...outputs.flatMap(({ holds, name: secret, where }) =>
      holds.kind === "ca" ? { authority: holds.authority, secret, where } : [],
    ),
  ];
}

/** The store in which an authority's key lies, or is to be made. */
function storeOf(spec: Spec, state: State, name: string): string | undefined {
  const source = spec.authorities.get(name)?.source;
  const named = source?.kind === "own" ? source.keyStore : source?.kind === "import" ? source.key : undefined;
  const held = (state.authorities.get(name)?.trusted ?? []).map((id) => state.cas.get(id)?.key);
  return [named, ...held.map((key) => (key?.kind === "uri" ? key.from : undefined))].find((uri) => schemeOf(uri ?? ""));
}

export const misplacedKey: Guard = ({ spec }, { state }) => {
  for (const { authority, secret, installer, where } of caKeyPlacements(spec)) {
    const store = storeOf(spec, state, authority);
    if (installer && (store ?? spec.signers.some((signer) => signer.authority === authority)))
      return {
        code: "profile",
        message: `The installer ${installer} signs with the key of ${authority}, which it must find in the Secret ${secret}. So that key cannot be kept ${store ? `in ${store}` : "out of Secrets"}.`,
        remedy: `Leave csrSigner at its default, and give ${authority} no keyStore. The other authorities may have one.`,
      };
    if (store)
      return {
        code: "profile",
        where: where?.(),
        message: `The Secret ${secret} would hold the key of ${authority}, which is to stay in ${store}.`,
        remedy:
          "Have certgen sign requests in the place of the pod that mounts it. With a Karmada profile: --set csrSigner=certgen. In your own, set withKey: false on that Secret.\nTo leave the store, first set keyStore to none and rotate that CA to the end. Only then can its key go into a Secret.",
      };
  }
  return undefined;
};
