import { fail } from "../../errors.js";
import { pemRef } from "../../keys/pem.js";
import { dataOf } from "../../kube/objects.js";
import { keyId, keyTypeOf, publicPem, readPublicKey } from "../../pki/keys.js";
import { isPublicKeyBlock, scanPem } from "../../pki/pem.js";
import type { Spec } from "../../profile/spec.js";
import { type State, withEntry } from "../../state/state.js";
import { type Adopted, NONE, usersOf } from "./authorities.js";
import type { Existing } from "./existing.js";
import type { AdoptChoices, AdoptedTrust } from "./types.js";

export function adoptKeyPairs(spec: Spec, existing: Existing, { map, newCa }: AdoptChoices, start: State): Adopted {
  let state = start;
  const report: AdoptedTrust[] = [];
  const stuck: string[] = [];
  const homes = new Set(
    existing.entries
      .filter(({ certificates }) => certificates.some(({ fingerprint }) => start.cas.has(fingerprint)))
      .map(({ container }) => container),
  );
  for (const pair of spec.keyPairs.values()) {
    const { name } = pair;
    const place = Object.hasOwn(map, name) ? map[name] : undefined;
    const candidates =
      place === undefined
        ? existing.keysOf(pair, ({ container }) => homes.has(container))
        : existing.at(place).flatMap(({ keys }) => keys.map(({ key }) => ({ key, from: place })));
    const [found, other] = newCa.includes(name)
      ? []
      : new Map(candidates.map((candidate) => [keyId(candidate.key), candidate])).values();
    if (found && other)
      fail(
        "adoption",
        `The install has two keys for ${name}: ${found.from} and ${other.from}.`,
        `Choose one with --map ${name}=SECRET/KEY.`,
      );
    if (found === undefined) {
      if (newCa.includes(name) || newCa.includes("missing"))
        report.push({ name, action: "new", ...NONE, restartTogether: usersOf(spec, name) });
      else stuck.push(name);
      continue;
    }
    if (pair.tokens && keyTypeOf(found.key) === "ed25519")
      fail(
        "adoption",
        `${found.from} is an ed25519 key, which cannot sign tokens.`,
        `Name the right one with --map ${name}=SECRET/KEY.`,
      );
    const active = keyId(found.key);
    // Other public keys beside it still verify tokens.
    const served = existing.readings
      .filter(
        ({ holds, contents }) =>
          holds.kind === "keyPair" && holds.keyPair === name && contents.publicKey?.includes(active),
      )
      .flatMap(({ observed }) =>
        [...dataOf(observed).values()].flatMap((bytes) =>
          scanPem(bytes?.toString() ?? "").blocks.filter(isPublicKeyBlock),
        ),
      )
      .flatMap(({ pem }) => readPublicKey(pem) ?? []);
    const keys = new Map(
      [...served, found.key].map((key) => [
        keyId(key),
        { publicKey: publicPem(key), key: pemRef(key === found.key ? key : undefined) },
      ]),
    );
    state = {
      ...state,
      keys: new Map([...state.keys, ...keys]),
      keyPairs: withEntry(state.keyPairs, name, { active, trusted: [...keys.keys()] }),
    };
    report.push({ name, action: "adopt", fingerprint: active, from: found.from, ...NONE });
  }
  return { state, report, stuck };
}
