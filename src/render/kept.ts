// What an installer's own Secret is to hold.
import { readPrivateKey } from "../pki/keys.js";
import type { KeptSecret, KeptValue } from "../profile/spec.js";
import { type State, withAuthority } from "../state/state.js";
import { kubeconfigText } from "./kubeconfig.js";
import { dialledBundle, leafOf, materialOf, trustBundle } from "./material.js";

function valueOf(state: State, value: KeptValue, issuing?: ReadonlySet<string>): string | undefined {
  switch (value.kind) {
    case "empty":
      return "";
    case "key":
      return materialOf(state, { kind: "ca", authority: value.authority })?.key;
    case "trust": {
      // An installer that signs takes the first certificate as its key's.
      const held = state.authorities.get(value.authority);
      const trusted = held && [...new Set([held.active, ...held.trusted])];
      return trusted && trustBundle(withAuthority(state, value.authority, { ...held, trusted }), value.authority);
    }
    case "leaf": {
      // An installer may give a leaf's key to --service-account-key-file, which reads an EC key only as SEC 1.
      const pem = leafOf(state, value.certificate, issuing)[value.part];
      const key = value.part === "key" ? readPrivateKey(pem ?? "") : undefined;
      return key?.asymmetricKeyType === "ec" ? key.export({ type: "sec1", format: "pem" }).toString() : pem;
    }
    case "kubeconfig": {
      const { cert, key } = leafOf(state, value.certificate, issuing);
      const ca = dialledBundle(state, value.kubeconfig);
      return ca && cert && key && kubeconfigText(value.kubeconfig, { ca, cert, key });
    }
  }
}

/** A value is undefined while it is not to be had. */
export function keptData(
  state: State,
  data: KeptSecret["data"],
  issuing?: ReadonlySet<string>,
): Map<string, string | undefined> {
  return new Map([...data].map(([key, value]) => [key, valueOf(state, value, issuing)]));
}
