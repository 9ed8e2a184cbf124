// An authority binding says which authority or key pair a component, output or caBundle is under. Putting it under
// another would swap its CA in one step. State keeps them in its field `ties`.
import { describeRef } from "../../kube/objects.js";
import type { BundleTarget, CertificateSpec, OutputContent, OutputSpec, Spec, Where } from "../../profile/spec.js";
import { rootHolder } from "../../state/history.js";
import { type State, type Trust, trustIn } from "../../state/state.js";

export interface AuthorityBinding {
  /** For people, and also its key in state. */
  readonly holder: string;
  readonly name: string;
  readonly where?: Where;
}

export function trustNameOf(holds: OutputContent): string | undefined {
  return holds.kind === "keyPair" ? holds.keyPair : "authority" in holds ? holds.authority : undefined;
}

export const outputHolder = ({ path }: OutputSpec): string => `the output ${path}`;
export const bundleHolder = (target: BundleTarget): string =>
  `the caBundle of ${describeRef(target)} in ${target.cluster}`;
/** Under an authority with `each`, every copy has its own. */
export const componentHolder = ({ id, component, authority }: CertificateSpec): string =>
  `the component ${authority.includes("/") ? id : component}`;

/** One certificate for each component, where a fleet's copies are all under one authority. */
export function oneCertificatePerComponent(
  spec: Spec,
  held: (certificate: CertificateSpec) => boolean = () => true,
): CertificateSpec[] {
  return [
    ...new Map([...spec.certificates.values()].filter(held).map((each) => [componentHolder(each), each])).values(),
  ];
}

export function authorityBindingsOf(spec: Spec): AuthorityBinding[] {
  return [
    ...oneCertificatePerComponent(spec).flatMap((certificate) => {
      const { authority, kubeconfig, where } = certificate;
      const own = { holder: componentHolder(certificate), name: authority, where };
      return kubeconfig
        ? [
            own,
            {
              holder: `the kubeconfig of ${kubeconfig.trust.includes("/") ? certificate.id : certificate.component}`,
              name: kubeconfig.trust,
              where,
            },
          ]
        : [own];
    }),
    ...spec.outputs.flatMap((output) => {
      const name = trustNameOf(output.holds);
      return name === undefined ? [] : { holder: outputHolder(output), name, where: output.where };
    }),
    ...[...new Set(spec.outputs.flatMap(({ holds }) => holds.lineage?.at(-1) ?? []))].map((name) => ({
      holder: rootHolder(name),
      name,
    })),
    ...spec.bundleTargets
      .filter(({ key }) => key === undefined)
      .map((target) => ({ holder: bundleHolder(target), name: target.authority })),
  ];
}

export function withAuthorityBindings(state: State, bindings: readonly AuthorityBinding[]): State {
  return { ...state, ties: new Map([...state.ties, ...bindings.map(({ holder, name }) => [holder, name] as const)]) };
}

export function startsAsOf(spec: Spec, name: string): string | undefined {
  return (spec.authorities.get(name) ?? spec.keyPairs.get(name))?.startsAs;
}

export function isDeclared({ authorities, keyPairs, switchedOff }: Spec, name: string): boolean {
  return [authorities, keyPairs, switchedOff.authorities, switchedOff.keyPairs].some((table) => table.has(name));
}

function inheritIn<T extends Trust>(
  spec: Spec,
  table: ReadonlyMap<string, T>,
  wanted: Iterable<{ name: string; startsAs: string | undefined }>,
): [Map<string, T>, Map<string, string>] {
  const [next, renamed] = [new Map(table), new Map<string, string>()];
  for (const { name, startsAs = "" } of wanted) {
    const former = table.get(startsAs);
    if (table.has(name) || former === undefined) continue;
    next.set(name, former);
    if (!isDeclared(spec, startsAs)) renamed.set(startsAs, name);
  }
  for (const former of renamed.keys()) next.delete(former);
  return [next, renamed];
}

/** An authority that has left the profile makes way for a key pair of its name, and the reverse. */
function withNamesFreed(spec: Spec, state: State): State {
  const aside = <T>(table: ReadonlyMap<string, T>, taken: ReadonlyMap<string, unknown>): Map<string, T> =>
    new Map([...table].map(([name, trust]) => [taken.has(name) ? `${name}.former` : name, trust]));
  const clashes =
    [...spec.keyPairs.keys()].some((name) => state.authorities.has(name)) ||
    [...spec.authorities.keys()].some((name) => state.keyPairs.has(name));
  if (!clashes) return state;
  return {
    ...state,
    authorities: aside(state.authorities, spec.keyPairs),
    keyPairs: aside(state.keyPairs, spec.authorities),
  };
}

/** Gives each new entry with `startsAs` the CAs or keys of the one that it names. If that one is gone, it is renamed. */
export function withInheritedTrust(spec: Spec, start: State): State {
  const state = withNamesFreed(spec, start);
  const [authorities, renamedAuthorities] = inheritIn(spec, state.authorities, spec.authorities.values());
  const [keyPairs, renamedPairs] = inheritIn(spec, state.keyPairs, spec.keyPairs.values());
  if ([...authorities.keys(), ...keyPairs.keys()].every((name) => trustIn(state, name))) return state;
  const ties = new Map(
    [...state.ties].map(([holder, name]) => [holder, renamedAuthorities.get(name) ?? renamedPairs.get(name) ?? name]),
  );
  return { ...state, authorities, keyPairs, ties };
}

/** Whether an output changes when one of these authorities or key pairs does. */
export function dependsOn(holds: OutputContent, names: readonly string[]): boolean {
  const signer = holds.kind === "certificate" ? holds.certificate.authority : undefined;
  return [trustNameOf(holds), signer, ...(holds.lineage ?? [])].some(
    (name) => name !== undefined && names.includes(name),
  );
}
