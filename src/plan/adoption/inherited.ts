// What a migration takes over beyond the CAs that sign: all else that is trusted today, and what an undo needs.
import { entriesOfObject } from "../../inventory/entries.js";
import type { ClusterView } from "../../inventory/inventory.js";
import { dataOf, type KubeObject } from "../../kube/objects.js";
import { lifetimeFrom, readCertificates } from "../../pki/certificate.js";
import { whyUnusable } from "../../pki/judge.js";
import { keyId, keyTypeOf, publicPem, readPublicKey } from "../../pki/keys.js";
import { scanPem } from "../../pki/pem.js";
import type { Spec } from "../../profile/spec.js";
import { caOf, NO_KEY, type Originals, type State, withAuthority, withCa, withEntry } from "../../state/state.js";
import { isWorkload, podTemplateOf } from "../../workloads/analysis/mounts.js";
import { replacedFilesOf, sharedSecretsOf } from "../../workloads/rewiring/rewire.js";
import { installerSecretNames, secretInDefaultNamespace } from "../../workloads/rewiring/shared-secret-users.js";
import { templateKeyOf } from "../../workloads/rewiring/unwire.js";

function trustingCas(start: State, name: string, text: string): State {
  const usable = (readCertificates(text) ?? []).filter((ca) => ca.isCA && whyUnusable(ca) === undefined);
  return usable.reduce((state, ca) => {
    const held = state.authorities.get(name);
    if (held === undefined || held.trusted.includes(ca.fingerprint)) return state;
    return withAuthority(withCa(state, ca), name, { ...held, trusted: [...held.trusted, ca.fingerprint] });
  }, start);
}

function trustingKeys(start: State, name: string, text: string): State {
  const keys = scanPem(text).blocks.flatMap(({ pem }) => readPublicKey(pem) ?? []);
  return keys.reduce((state, key) => {
    const [held, id] = [state.keyPairs.get(name), keyId(key)];
    if (held === undefined || held.trusted.includes(id)) return state;
    return {
      ...state,
      keys: withEntry(state.keys, id, { publicKey: publicPem(key), key: NO_KEY }),
      keyPairs: withEntry(state.keyPairs, name, { ...held, trusted: [...held.trusted, id] }),
    };
  }, start);
}

/** A server may let in the clients of further CAs, or the tokens of further keys. Only a rotation may end that. */
export function withServersTrust(spec: Spec, start: State, view: ClusterView): State {
  const files = view.objects.filter(isWorkload).flatMap((workload) => replacedFilesOf(spec, workload));
  return files.reduce((state, { shared, own }) => {
    const secret = secretInDefaultNamespace(spec, view, shared.secret);
    const text = (secret && dataOf(secret).get(shared.file)?.toString()) ?? "";
    const { holds, entry } = spec.outputs.find(({ name }) => name === own.secret) ?? {};
    if (holds?.kind === "keyPair") return trustingKeys(state, holds.keyPair, text);
    if (holds?.kind !== "certificate" || own.file !== "ca.crt") return state;
    const checksClients =
      holds.certificate.role !== "client" || spec.access.some(({ component }) => component === entry);
    return checksClients ? trustingCas(state, holds.authority, text) : state;
  }, start);
}

function installerSecrets(spec: Spec, view: ClusterView): KubeObject[] {
  return installerSecretNames(spec).flatMap((name) => secretInDefaultNamespace(spec, view, name) ?? []);
}

/** For an install that runs on its installer's Secrets: the authorities whose CA is in those, and every token key. */
export function inheritedIn(spec: Spec, state: State, view: ClusterView): string[] {
  const seen = installerSecrets(spec, view)
    .flatMap((object) => entriesOfObject(view.cluster, { object }))
    .flatMap(({ certificates }) => certificates.map(({ fingerprint }) => fingerprint));
  const shared = [...state.authorities.values()].filter(({ trusted }) => trusted.some((id) => seen.includes(id)));
  return [...new Set([...shared, ...state.keyPairs.values()].flatMap(({ trusted }) => trusted))];
}

/** For one that has left them, and lost its state. Whatever is not just as certgen would have made it counts. */
export function notMadeHere(spec: Spec, state: State): string[] {
  const cas = [...state.authorities].flatMap(([name, { trusted }]) =>
    trusted.filter((id) => {
      const [source, ca] = [spec.authorities.get(name)?.source, caOf(state, id)];
      const { key, signedBy } = state.cas.get(id) ?? {};
      if (key?.kind === "uri" || signedBy !== undefined || source?.kind !== "own") return false;
      const { notBefore, notAfter } = lifetimeFrom(0, source.validity);
      return ca.cn !== source.cn || ca.notAfter - ca.notBefore !== notAfter - notBefore;
    }),
  );
  // An installer's token key is RSA, as far as any is known, and a key bears no other mark.
  const keys = [...state.keys].flatMap(([id, { publicKey }]) => {
    const key = readPublicKey(publicKey);
    return cas.length > 0 || !key || keyTypeOf(key).startsWith("rsa") ? id : [];
  });
  return [...new Set([...cas, ...keys])];
}

export function originalsOf(spec: Spec, view: ClusterView): Originals {
  const secrets = installerSecrets(spec, view).map(({ metadata, ...rest }) => {
    const { name, namespace, labels, annotations, ownerReferences, managedFields } = metadata;
    return { ...rest, metadata: { name, namespace, labels, annotations, ownerReferences, managedFields } };
  });
  const workloads = view.objects.filter((each) => isWorkload(each) && sharedSecretsOf(spec, each).length > 0);
  return {
    secrets,
    templates: Object.fromEntries(workloads.map((each) => [templateKeyOf(each), podTemplateOf(each)])),
  };
}
