// Format 1 recorded no authority bindings. They show in who signed each certificate, and in what each output was rendered from.
import { readCertificate } from "../../pki/certificate.js";
import { digest } from "../../pki/digest.js";
import type { OutputContent, OutputSpec, Spec } from "../../profile/spec.js";
import { materialOf } from "../../render/material.js";
import { inputsOf } from "../../render/outputs.js";
import { caOf, type State, type Trust } from "../../state/state.js";
import {
  componentHolder,
  isDeclared,
  oneCertificatePerComponent,
  outputHolder,
  startsAsOf,
  trustNameOf,
} from "./authority-bindings.js";

/** Several authorities can share a CA. The likeliest is the one it is under now, then the one that was renamed. */
function likeliest(spec: Spec, name: string, candidates: readonly string[]): string | undefined {
  const rank = (each: string): number =>
    each === name ? 0 : each === startsAsOf(spec, name) ? 1 : isDeclared(spec, each) ? 3 : 2;
  return candidates.toSorted((a, b) => rank(a) - rank(b))[0];
}

function authoritiesOver(state: State, id: string): string[] {
  const leaf = readCertificate(state.certificates.get(id)?.cert ?? "");
  const signed = ({ trusted, retired = [] }: Trust): boolean =>
    [...trusted, ...retired].some((ca) => leaf?.isSignedBy(caOf(state, ca)));
  return [...state.authorities].flatMap(([name, trust]) => (signed(trust) ? name : []));
}

/** The names under which the output would have the content that state recorded. */
async function namesThatFit(state: State, output: OutputSpec, names: readonly string[]): Promise<string[]> {
  const { renderObjects } = await import("../../render/objects.js");
  const fits = (holds: OutputContent): boolean => {
    const material = materialOf(state, holds);
    return material !== undefined && digest(renderObjects(output, material)) === state.outputs.get(output.path)?.[1];
  };
  const { holds, member } = output;
  // The Secret may have been another component's. A member's can only have been another of that member's.
  const ids =
    holds.kind === "certificate" && !fits(holds)
      ? [...state.certificates.keys()].filter((id) => id.split("/")[1] === member)
      : [];
  const variants =
    holds.kind === "certificate"
      ? [holds, ...ids.map((id) => ({ ...holds, certificate: { ...holds.certificate, id } }))]
      : [holds];
  return names.filter((name) => variants.some((variant) => fits(under(variant, name))));
}

function under(holds: OutputContent, name: string): OutputContent {
  return holds.kind === "keyPair"
    ? { ...holds, keyPair: name }
    : holds.kind === "nothing"
      ? holds
      : { ...holds, authority: name };
}

export async function knownAuthorityBindings(spec: Spec, state: State): Promise<Map<string, string | undefined>> {
  const bindings = new Map<string, string | undefined>(state.ties);
  // A component that was switched off when the state became format 2 has no binding even now.
  for (const wanted of oneCertificatePerComponent(spec, ({ id }) => state.certificates.has(id)))
    if (!bindings.has(componentHolder(wanted)))
      bindings.set(componentHolder(wanted), likeliest(spec, wanted.authority, authoritiesOver(state, wanted.id)));
  if (state.ties.size > 0) return bindings;
  // An entry's copies for the members are all under one name, so one of them speaks for the rest.
  const seen = new Set<string>();
  for (const output of spec.outputs) {
    const [name, stored] = [trustNameOf(output.holds), state.outputs.get(output.path)];
    const entry = output.member === undefined ? output.path : `${output.template.digest} ${name ?? ""}`;
    if (name === undefined || stored === undefined || seen.has(entry)) continue;
    const material = materialOf(state, output.holds);
    if (material && inputsOf(output, material) === stored[0]) continue;
    seen.add(entry);
    const names = [...(output.holds.kind === "keyPair" ? state.keyPairs : state.authorities).keys()];
    const found = await namesThatFit(state, output, names);
    // If the template has changed too, all that is known is that it was not under a name that is new.
    bindings.set(outputHolder(output), likeliest(spec, name, found.length > 0 ? found : names));
  }
  return bindings;
}
