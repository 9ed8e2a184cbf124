// Plain PEM files for install scripts. They cannot carry a header, so a small ledger beside them says which are ours.
import { join } from "node:path";
import { fail } from "../errors.js";
import { listFolder, MIB, readBytesIfPresent, readTextIfPresent } from "../files/read.js";
import { TEMPORARY } from "../files/write.js";
import { digest } from "../pki/digest.js";
import type { Spec } from "../profile/spec.js";
import { kubeconfigText } from "../render/kubeconfig.js";
import { materialOf, trustBundle } from "../render/material.js";
import { parseStored } from "../state/format.js";
import type { State } from "../state/state.js";
import { type FileChanges, noChanges, refuseForeign, refuseLater, refuseLostState } from "./files.js";

interface Ledger {
  readonly install: string;
  readonly revision: number;
  /** Each file's digest, and the one before: the ledger is written first, and a kill may fall in between. */
  readonly files: Record<string, string[]>;
}

function pemFiles(spec: Spec, state: State): Map<string, string | undefined> {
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
    const { cert, key } = state.certificates.get(id) ?? {};
    add(`${file}.crt`, cert, where);
    add(`${file}.key`, key, where);
    const ca = kubeconfig && trustBundle(state, kubeconfig.trust);
    if (kubeconfig) add(kubeconfig.file, ca && cert && key && kubeconfigText({ ...kubeconfig, ca, cert, key }), where);
  }
  return files;
}

export function planCertDir(
  root: string,
  before: State | undefined,
  state: State,
  spec: Spec,
  warn: (message: string) => void,
): FileChanges {
  const changes = noChanges();
  const entries = new Map(listFolder(root).map((entry) => [entry.name, entry]));
  const ledgerFile = join(root, `.certgen-${state.name}.files`);
  const ledgerText = readTextIfPresent(ledgerFile, 64 * MIB);
  const stored = ledgerText ? (parseStored(ledgerText, ledgerFile) as unknown as Ledger) : undefined;
  const ledger = stored?.install === state.id ? stored : undefined;
  if (ledger && ledger.revision > (before?.revision ?? 0))
    refuseLater(ledgerFile, ledger.revision, before?.revision ?? 0);
  const known = new Map(Object.entries(ledger?.files ?? {}));
  const files = new Map<string, string[]>();
  const read = (name: string): string | undefined => {
    if (entries.get(name)?.isFile() === false) refuseForeign(join(root, name));
    return entries.has(name) ? readBytesIfPresent(join(root, name), 16 * MIB)?.toString() : undefined;
  };

  const wanted = pemFiles(spec, state);
  for (const [name, text] of wanted) {
    const [path, held] = [join(root, name), read(name)];
    const digests = held ? [digest(held)] : [];
    if (text === undefined || held === text) {
      files.set(name, text === undefined ? (known.get(name) ?? []) : digests);
      continue;
    }
    // Someone else's copy of the same PEM may differ in its line endings.
    if (held && !known.get(name)?.includes(digest(held)) && held.replace(/\s/g, "") !== text.replace(/\s/g, "")) {
      if (before === undefined) refuseLostState(path, root);
      refuseForeign(path);
    }
    files.set(name, [digest(text), ...digests]);
    changes.write.push({ path, mode: /\.(crt|pub)$/.test(name) ? 0o644 : 0o600, text: () => text });
  }
  for (const [name, digests] of known) {
    if (!wanted.has(name) && entries.get(name)?.isFile() && digests.includes(digest(read(name) ?? "")))
      changes.remove.push(join(root, name));
  }
  for (const name of entries.keys()) if (name.endsWith(TEMPORARY)) changes.remove.push(join(root, name));

  if (changes.write.length > 0 || ledger === undefined) {
    const next = { format: 1, install: state.id, revision: state.revision, files: Object.fromEntries(files) };
    changes.write.unshift({ path: ledgerFile, mode: 0o600, text: () => `${JSON.stringify(next)}\n` });
    const ignored = entries.size === 0 ? "*\n" : "*.key\n*.kubeconfig\n";
    const rules = readTextIfPresent(join(root, ".gitignore"), MIB);
    if (rules !== undefined && !/^\*(\.key)?$/m.test(rules))
      warn(`${join(root, ".gitignore")} does not ignore the keys written there. Add *.key and *.kubeconfig to it.`);
    if (rules === undefined)
      changes.write.unshift({ path: join(root, ".gitignore"), mode: 0o644, text: () => ignored });
  }
  return changes;
}
