// The files of the certificate folder.
import { basename, dirname, resolve } from "node:path";
import { fail } from "../errors.js";
import {
  type AuthoritySpec,
  type CertificateSpec,
  type KubeconfigSpec,
  type OutputContent,
  parentOf,
  type Spec,
} from "../profile/spec.js";
import type { FolderChoice } from "../state/ledger.js";
import type { State } from "../state/state.js";
import { groupBy } from "../text/lists.js";
import { matches, quote, suggest } from "../text/words.js";
import { kubeconfigText } from "./kubeconfig.js";
import { dialledBundle, leafOf, type Material, materialOf, rootBundle, type Slot } from "./material.js";

export interface PemFile {
  /** Relative to the folder. */
  readonly name: string;
  /** Files that belong together, as a certificate and its key do, share this object. */
  readonly holds: OutputContent;
  /** One part of the material, or a kubeconfig made of it. */
  readonly content: Exclude<Slot, "chain"> | KubeconfigSpec;
  /** Other names by which --cert-files can ask for it. */
  readonly owners: readonly string[];
  readonly where?: () => string;
}

function caFile({ name, file, where }: AuthoritySpec, member?: string): PemFile {
  const holds = { kind: "trust", authority: name } as const;
  return member === undefined
    ? { name: `${file}.crt`, holds, content: "ca", owners: [name], where }
    : { name: `${member}/${file}.crt`, holds, content: "ca", owners: [name, member], where };
}

/** A root outside the profile has no file but this. */
function rootFiles({ authorities, certificates }: Spec): PemFile[] {
  const dialled = new Set(
    [...certificates.values()].flatMap(({ kubeconfig }) => (kubeconfig?.withRoot ? kubeconfig.trust : [])),
  );
  return [...authorities.values()].flatMap((authority): PemFile[] => {
    const [{ name, file, where }, parent] = [authority, parentOf(authority)];
    const holds = { kind: "trust", authority: name, lineage: [name] } as const;
    const isWanted = parent ? parent.authority === undefined : dialled.has(name);
    return isWanted ? [{ name: `${file}-root.crt`, holds, content: "root", owners: [name], where }] : [];
  });
}

function leafFiles(certificate: CertificateSpec, stem: string, kubeconfig: CertificateSpec["kubeconfig"]): PemFile[] {
  const { id, component, member, authority, where } = certificate;
  const shared = { owners: [id, component, ...(member === undefined ? [] : [member])], where };
  const holds = { kind: "certificate", certificate, authority } as const;
  return [
    { ...shared, name: `${stem}.crt`, holds, content: "cert" },
    { ...shared, name: `${stem}.key`, holds, content: "key" },
    ...(kubeconfig
      ? [
          {
            ...shared,
            name: kubeconfig.file,
            holds: { ...holds, authority: kubeconfig.trust, ...(kubeconfig.withRoot && { withRoot: true as const }) },
            content: kubeconfig,
          },
        ]
      : []),
  ];
}

/** All that one host needs: its certificates, their CAs, and any kubeconfig that it would have in a Secret. */
function memberFiles(spec: Spec): PemFile[] {
  const dialled = new Map(
    spec.outputs.flatMap(({ holds, kubeconfig }) =>
      holds.kind === "certificate" && kubeconfig ? [[holds.certificate.id, kubeconfig] as const] : [],
    ),
  );
  return [...groupBy(spec.certificates.values(), ({ member }) => member)].flatMap(([member, certificates]) => {
    if (member === undefined) return [];
    const leaves = certificates.flatMap((each) => {
      const stem = each.file === `${each.component}.${member}` ? each.component : each.file;
      const [dials, file] = [each.kubeconfig ?? dialled.get(each.id), each.kubeconfig?.file ?? `${stem}.kubeconfig`];
      return leafFiles(each, `${member}/${stem}`, dials && { ...dials, file: `${member}/${file}` });
    });
    const authorities = [...spec.authorities.values()].filter(({ name }) =>
      certificates.some(({ authority }) => authority === name),
    );
    return [...authorities.map((each) => caFile(each, member)), ...leaves];
  });
}

const namesOf = ({ name, owners }: PemFile): string[] => [name, basename(name), ...owners, "all"];
const isNamed = (file: PemFile, pattern: string): boolean => namesOf(file).some((name) => matches(pattern, name));

export function listPemFiles(spec: Spec, { only, layout }: FolderChoice): PemFile[] {
  const files: PemFile[] = [
    ...[...spec.authorities.values()].map((each) => caFile(each)),
    ...rootFiles(spec),
    ...[...spec.keyPairs.values()].flatMap(({ name, file }): PemFile[] => {
      const shared = { holds: { kind: "keyPair", keyPair: name } as const, owners: [name] };
      return [
        { ...shared, name: `${file}.key`, content: "key" },
        { ...shared, name: `${file}.pub`, content: "publicKey" },
      ];
    }),
    ...[...spec.certificates.values()]
      .filter(({ member, user }) => !user && (member === undefined || layout !== "members"))
      .flatMap((each) => leafFiles(each, each.file, each.kubeconfig)),
    ...(layout === "members" ? memberFiles(spec) : []),
  ];
  return only ? files.filter((file) => only.some((pattern) => isNamed(file, pattern))) : files;
}

/** Tells by its name, and that of its folder, what a file holds. It knows both layouts, so a copy needs no ledger. */
export function pemFileNamer(spec: Spec): (path: string) => PemFile | undefined {
  const named = new Map([...listPemFiles(spec, {}), ...memberFiles(spec)].map((file) => [file.name, file]));
  return (path) => named.get(`${basename(dirname(resolve(path)))}/${basename(path)}`) ?? named.get(basename(path));
}

export function checkFileNames(spec: Spec, { layout }: FolderChoice, patterns: readonly string[]): void {
  const files = patterns.length > 0 ? listPemFiles(spec, { layout }) : [];
  const unknown = patterns.find((pattern) => !files.some((file) => isNamed(file, pattern)));
  if (unknown !== undefined)
    fail(
      "usage",
      `${quote(unknown)} names no file.`,
      suggest(unknown, new Set(files.flatMap(namesOf))),
      "--cert-files",
    );
}

/** Undefined while a part of it is not to be had. */
export function pemText({ content }: PemFile, material: Material): string | undefined {
  const { ca, cert, key } = material;
  if (typeof content === "string") return material[content];
  return ca && cert && key && kubeconfigText(content, material);
}

/** The texts, by name. */
export function pemFiles(
  spec: Spec,
  choice: FolderChoice,
  state: State,
  issuing?: ReadonlySet<string>,
): Map<string, string | undefined> {
  const texts = new Map<string, string | undefined>();
  for (const file of listPemFiles(spec, choice)) {
    const { name, holds, where } = file;
    if (texts.has(name))
      fail("profile", `Two entries write ${name} under --cert-dir.`, "Give one of them another file.", where?.());
    const material =
      holds.kind === "keyPair"
        ? materialOf(state, holds)
        : {
            ...("authority" in holds && { ca: dialledBundle(state, { ...holds, trust: holds.authority }) }),
            ...(holds.lineage && { root: rootBundle(state, holds.lineage) }),
            ...(holds.kind === "certificate" && leafOf(state, holds.certificate.id, issuing)),
          };
    texts.set(name, pemText(file, material ?? {}));
  }
  return texts;
}
