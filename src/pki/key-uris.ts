// The URIs that name a key store, or a key in one. They are kept in state, so none may hold a secret.
import { quote } from "../text/words.js";

const SCHEMES = ["hashivault", "pkcs11", "awskms", "webcrypto"] as const;
export type KeyScheme = (typeof SCHEMES)[number];

export interface KeyUri {
  readonly scheme: KeyScheme;
  /** For the schemes that have a path. */
  readonly path: string;
  /** Still percent-encoded, since a PKCS#11 id is bytes. */
  readonly attributes: ReadonlyMap<string, string>;
}

type Use = "store" | "key";

interface Grammar {
  readonly attributes: Record<Use, readonly string[]>;
  readonly example: Record<Use, string>;
  isComplete(uri: KeyUri, use: Use): boolean;
}

const TOKEN = ["token", "serial", "manufacturer", "model", "slot-id", "module-path", "pin-source"];
const SEGMENTS = /^\w[\w.-]*(\/\w[\w.-]*)*$/;

const GRAMMARS: Record<KeyScheme, Grammar> = {
  hashivault: {
    attributes: { store: [], key: ["version"] },
    example: { store: "hashivault://MOUNT", key: "hashivault://MOUNT/NAME" },
    isComplete: ({ path, attributes }, use) =>
      SEGMENTS.test(path) &&
      (use === "store" || path.includes("/")) &&
      /^[1-9]\d*$/.test(attributes.get("version") ?? "1"),
  },
  pkcs11: {
    attributes: { store: TOKEN, key: [...TOKEN, "object", "id", "type"] },
    example: {
      store: "pkcs11:token=LABEL?module-path=FILE&pin-source=FILE",
      key: "pkcs11:token=LABEL;object=NAME?module-path=FILE&pin-source=FILE",
    },
    isComplete: ({ path, attributes }, use) =>
      path === "" && (use === "store" || attributes.has("object") || attributes.has("id")),
  },
  awskms: {
    attributes: { store: ["region"], key: ["region", "key-id"] },
    example: { store: "awskms: or awskms:region=REGION", key: "awskms:key-id=ARN" },
    isComplete: ({ path, attributes }, use) =>
      use === "store" ? path === "" : (path === "") === attributes.has("key-id"),
  },
  webcrypto: {
    attributes: { store: [], key: [] },
    example: { store: "webcrypto:NAME", key: "webcrypto:NAME" },
    isComplete: ({ path }) => SEGMENTS.test(path),
  },
};

export function schemeOf(text: string): KeyScheme | undefined {
  return SCHEMES.find((scheme) => text.startsWith(`${scheme}:`));
}

/** Undefined if it has no scheme of ours. */
export function splitKeyUri(text: string): KeyUri | undefined {
  const scheme = schemeOf(text);
  if (scheme === undefined) return undefined;
  const parts = text
    .slice(scheme.length + 1)
    .split(/[;?&]/)
    .filter(Boolean);
  const path = parts[0]?.includes("=") ? "" : (parts.shift() ?? "").replace(/^\/+|\/$/g, "");
  return {
    scheme,
    path,
    attributes: new Map(parts.map((part) => [part.replace(/=.*/s, ""), part.replace(/^[^=]*=?/, "")])),
  };
}

/** What to write instead, if it is not a sound URI for this use. */
export function keyUriFault(text: string, use: Use): string | undefined {
  const uri = splitKeyUri(text);
  if (uri === undefined) return `Begin it with one of: ${SCHEMES.map((scheme) => `${scheme}:`).join(" ")}`;
  if (uri.attributes.has("pin-value"))
    return "State would keep the PIN. Use pin-source=FILE, or set CERTGEN_PKCS11_PIN.";
  const grammar = GRAMMARS[uri.scheme];
  const stranger = [...uri.attributes.keys()].find((name) => !grammar.attributes[use].includes(name));
  const form = `Write it as ${grammar.example[use]}`;
  if (stranger !== undefined) return `It cannot have ${quote(stranger)}. ${form}`;
  return grammar.isComplete(uri, use) && ![...uri.attributes.values()].includes("") ? undefined : form;
}
