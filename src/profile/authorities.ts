import { fail } from "../errors.js";
import { keyUriFault, schemeOf } from "../pki/key-uris.js";
import { YEAR } from "../text/time.js";
import { SAN } from "./components.js";
import { SIGNER_NAME } from "./enrollment.js";
import type { Expansion } from "./expansion.js";
import {
  ANY,
  DATA_KEY,
  DURATION,
  type Fields,
  FILE_NAME,
  type Form,
  NAME,
  NAMESPACE,
  OBJECT_NAME,
  TEXT,
} from "./fields.js";
import { expandParent, levelsBelow } from "./parents.js";
import type { AuthoritySpec, KeyPairSpec, Spec } from "./spec.js";

const MAX_AUTHORITIES = 5000;

function keyUri(what: string, use: "store" | "key"): Form<string> {
  return {
    what,
    parse: (text) => (keyUriFault(text, use) ? undefined : text),
    remedy: (text) => keyUriFault(text, use) ?? "",
  };
}

function keyStoreOf(entry: Fields): string | undefined {
  // An empty one, as from an unset shell variable, must not quietly put the keys on disk.
  return entry.get("keyStore", ANY) === "none"
    ? undefined
    : entry.get("keyStore", keyUri("none, or the URI of a key store", "store"));
}

/** What an authority is read with. */
interface Reading {
  readonly install: string;
  readonly member: string | undefined;
  readonly pathLength: number;
}

function sourceOf(
  expansion: Expansion,
  entry: Fields,
  { install, member, pathLength }: Reading,
): AuthoritySpec["source"] {
  const [, second] = ["import", "mirror", "signer"].filter((key) => entry.has(key));
  if (second) entry.fail([second], "an authority has one source.", "Keep one of import, mirror and signer.");
  if (entry.has("signer")) {
    const signer = entry.at("signer");
    const [name, cluster] = [signer.need("name", SIGNER_NAME), expansion.clusterOf(signer)];
    return {
      kind: "signer",
      name,
      cluster,
      approve: signer.flag("approve", false),
      ca: signer.file("ca"),
      timeout: signer.get("timeout", DURATION),
    };
  }
  if (entry.has("mirror")) {
    const from = entry.at("mirror");
    const [field, kind] = from.has("configMap")
      ? (["configMap", "ConfigMap"] as const)
      : (["secret", "Secret"] as const);
    const ref = {
      apiVersion: "v1",
      kind,
      namespace: from.need("namespace", NAMESPACE),
      name: from.need(field, OBJECT_NAME),
    } as const;
    return { kind: "mirror", cluster: expansion.clusterOf(from), ref, key: from.get("key", DATA_KEY) ?? "ca.crt" };
  }
  if (entry.has("import")) {
    const files = entry.at("import");
    const isStored = schemeOf(files.get("key", TEXT) ?? "") !== undefined;
    if (files.has("key") && !isStored && keyStoreOf(entry))
      expansion.warnings.add(
        `${entry.name} is imported from a file, so state holds its key and keyStore does nothing. Put the key in the store, and give its URI as import.key.`,
      );
    return {
      kind: "import",
      cert: files.file("cert") ?? files.need("cert", TEXT),
      key: isStored ? files.get("key", keyUri("the URI of a key", "key")) : files.file("key"),
      passphraseEnv: files.get("passphraseEnv", TEXT),
      passphraseFile: files.file("passphraseFile"),
    };
  }
  return {
    kind: "own",
    cn: entry.get("cn", TEXT) ?? [install, entry.name, member ?? [], "ca"].flat().join("-"),
    o: entry.list("o", TEXT),
    key: expansion.keyTypeOf(entry),
    validity: entry.get("validity", DURATION) ?? 10 * YEAR,
    keyStore: keyStoreOf(entry),
    signedBy: expandParent(expansion, entry, member),
    pathLength,
    sans: entry.list("sans", SAN),
    signs: entry.list("signs", SAN),
  };
}

function authorityOf(expansion: Expansion, entry: Fields, reading: Reading): AuthoritySpec {
  const all = expansion.root.at("authorities");
  const { member } = reading;
  const stem = member === undefined ? entry.name : `${entry.name}.${member}`;
  const startsAs = entry.get("startsAs", NAME);
  return {
    name: member === undefined ? entry.name : `${entry.name}/${member}`,
    file: entry.get("file", FILE_NAME) ?? (all.keys().length === 1 && member === undefined ? "ca" : `${stem}-ca`),
    startsAs: startsAs && member ? `${startsAs}/${member}` : startsAs,
    source: sourceOf(expansion, entry, reading),
    where: () => entry.where(),
  };
}

function keyPairOf(expansion: Expansion, entry: Fields): KeyPairSpec {
  const { name } = entry;
  if (expansion.root.at("authorities").has(name))
    entry.fail([], "an authority has the same name.", "Rename one of them.");
  const tokens = entry.flag("tokens", true);
  let key = expansion.keyTypeOf(entry);
  if (tokens && key === "ed25519") {
    const cause = "Kubernetes cannot sign tokens with ed25519.";
    if (entry.has("key")) entry.fail(["key"], cause, "Use an ecdsa or rsa key, or set tokens: false if it signs none.");
    expansion.warnings.add(`${cause} The key pair ${name} uses ecdsa-p256.`);
    key = "ecdsa-p256";
  }
  const [file, startsAs] = [entry.get("file", FILE_NAME) ?? name, entry.get("startsAs", NAME)];
  return { name, key, tokens, startsAs, cluster: expansion.clusterOf(entry), file };
}

function switchedOff<T>(root: Fields, section: string, read: (entry: Fields) => T): Map<string, () => T> {
  const on = root.entries(section).map(({ name }) => name);
  const off = root
    .at(section)
    .keys()
    .filter((name) => !on.includes(name) && !root.at(section).at(name).has("each"));
  return new Map(off.map((name) => [name, () => read(root.at(section).at(name))]));
}

export function expandTrust(
  expansion: Expansion,
  install: string,
): Pick<Spec, "authorities" | "keyPairs" | "switchedOff"> {
  const { root, fleet } = expansion;
  const levels = levelsBelow(expansion);
  const levelOf = ({ name }: Fields): number => levels.get(name) ?? 0;
  const read = (entry: Fields, member?: string): AuthoritySpec =>
    authorityOf(expansion, entry, { install, member, pathLength: levelOf(entry) });
  // A parent comes before what it signs.
  const entries = root.entries("authorities").sort((a, b) => levelOf(b) - levelOf(a));
  if (entries.length === 0) root.fail(["authorities"], "there is none.", 'Add one, as in "main: {}".');
  const authorities = entries.flatMap((entry) =>
    entry.has("each") ? fleet.inModes(entry).map(({ fields, member }) => read(fields, member)) : read(entry),
  );
  if (authorities.length > MAX_AUTHORITIES)
    fail("limit", `There are over ${MAX_AUTHORITIES} CAs.`, "Split the fleet.", root.where("authorities"));
  const keyPair = (entry: Fields): KeyPairSpec => keyPairOf(expansion, entry);
  return {
    authorities: new Map(authorities.map((each) => [each.name, each])),
    keyPairs: new Map(root.entries("keyPairs").map((entry) => [entry.name, keyPair(entry)])),
    switchedOff: {
      authorities: switchedOff(root, "authorities", read),
      keyPairs: switchedOff(root, "keyPairs", keyPair),
    },
  };
}
