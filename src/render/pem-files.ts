// The files of the certificate folder.
import { fail } from "../errors.js";
import type { Spec } from "../profile/spec.js";
import type { State } from "../state/state.js";
import { kubeconfigText } from "./kubeconfig.js";
import { leafOf, materialOf, trustBundle } from "./material.js";

/** By name. The text is undefined while a part of it is not to be had. */
export function pemFiles(spec: Spec, state: State, issuing?: ReadonlySet<string>): Map<string, string | undefined> {
  const files = new Map<string, string | undefined>();
  const add = (name: string, text: string | undefined, where?: () => string): void => {
    if (files.has(name))
      fail("profile", `Two entries write ${name} under --cert-dir.`, "Give one of them another file.", where?.());
    files.set(name, text);
  };
  for (const { name, file, where } of spec.authorities.values()) add(`${file}.crt`, trustBundle(state, name), where);
  for (const { name, file } of spec.keyPairs.values()) {
    const material = materialOf(state, { kind: "keyPair", keyPair: name });
    add(`${file}.pub`, material?.publicKey);
    add(`${file}.key`, material?.key);
  }
  for (const { id, file, kubeconfig, where } of spec.certificates.values()) {
    const { cert, key } = leafOf(state, id, issuing);
    add(`${file}.crt`, cert, where);
    add(`${file}.key`, key, where);
    const ca = kubeconfig && trustBundle(state, kubeconfig.trust);
    if (kubeconfig) add(kubeconfig.file, ca && cert && key && kubeconfigText({ ...kubeconfig, ca, cert, key }), where);
  }
  return files;
}
