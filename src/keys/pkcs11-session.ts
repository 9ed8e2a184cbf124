// Finding the token that a PKCS#11 URI names (RFC 7512), and logging in to it.
import { unescape } from "node:querystring";
import type { PKCS11 } from "pkcs11js";
import { explain, fail } from "../errors.js";
import { MIB, readText } from "../files/read.js";
import { digest } from "../pki/digest.js";
import type { KeyUri } from "../pki/key-uris.js";
import { quote, some } from "../text/words.js";

export type Cryptoki = typeof import("pkcs11js");

export interface TokenSession {
  readonly module: PKCS11;
  readonly handle: Buffer;
}

/** A module is initialized once for the whole process, by its path. */
const modules = new Map<string, PKCS11>();
/** A token locks itself after a few wrong PINs, so a watcher must never try one twice. */
const refusedPins = new Set<string>();

function textOf({ attributes }: KeyUri, name: string): string | undefined {
  const value = attributes.get(name);
  return value && unescape(value);
}

/** For the results that say that there was nothing to do. */
function tolerating(result: string, work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!explain(error).includes(result)) throw error;
  }
}

function moduleOf(api: Cryptoki, uri: KeyUri): PKCS11 {
  const path =
    [process.env.CERTGEN_PKCS11_MODULE, textOf(uri, "module-path")].find(Boolean) ??
    fail("key-store", "No PKCS#11 module is named.", "Add ?module-path=FILE to the URI, or set CERTGEN_PKCS11_MODULE.");
  const known = modules.get(path);
  if (known) return known;
  const module = new api.PKCS11();
  module.load(path);
  tolerating("CKR_CRYPTOKI_ALREADY_INITIALIZED", () => module.C_Initialize());
  modules.set(path, module);
  return module;
}

function slotOf(api: Cryptoki, module: PKCS11, uri: KeyUri): Buffer {
  const tokens = module
    .C_GetSlotList(true)
    .map((slot) => ({ slot, ...module.C_GetTokenInfo(slot) }))
    .filter(({ flags }) => flags & api.CKF_TOKEN_INITIALIZED);
  const [only, other] = tokens.filter(({ slot, label, serialNumber, manufacturerID, model }) => {
    const shown = {
      token: label,
      serial: serialNumber,
      manufacturer: manufacturerID,
      model,
      "slot-id": String(slot.readUInt32LE()),
    };
    return Object.entries(shown).every(([name, value]) => (textOf(uri, name) ?? value.trim()) === value.trim());
  });
  if (only && !other) return only.slot;
  const labels = some(tokens.map(({ label }) => quote(label.trim()))) || "none";
  fail(
    "key-store",
    `${only ? "Several tokens fit" : "No token fits"} the PKCS#11 URI.`,
    `Name one with token=LABEL. The module has: ${labels}.`,
  );
}

function pinOf(uri: KeyUri): string {
  const file = textOf(uri, "pin-source")?.replace(/^file:(\/\/)?/, "");
  const pin = [process.env.CERTGEN_PKCS11_PIN].find(Boolean) ?? (file && readText(file, MIB).split("\n")[0]);
  if (pin) return pin;
  fail(
    "key-store",
    "There is no PIN for the token.",
    "Put it in the file that pin-source names, or set CERTGEN_PKCS11_PIN.",
  );
}

export function openSession(api: Cryptoki, uri: KeyUri): TokenSession {
  const module = moduleOf(api, uri);
  const [slot, pin] = [slotOf(api, module, uri), pinOf(uri)];
  const attempt = digest([slot, pin]);
  const refuse = (): never =>
    fail("key-store", "The token refused the PIN.", "Correct it first: a token locks itself after a few wrong tries.");
  if (refusedPins.has(attempt)) refuse();
  const handle = module.C_OpenSession(slot, api.CKF_SERIAL_SESSION | api.CKF_RW_SESSION);
  try {
    tolerating("CKR_USER_ALREADY_LOGGED_IN", () => module.C_Login(handle, api.CKU_USER, pin));
  } catch (error) {
    module.C_CloseSession(handle);
    if (!/CKR_PIN_(INCORRECT|INVALID|LEN_RANGE)/.test(explain(error))) throw error;
    refusedPins.add(attempt);
    refuse();
  }
  return { module, handle };
}
