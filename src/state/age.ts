// State that can be committed: the same JSON, encrypted with age and ASCII-armoured.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { armor, Decrypter, Encrypter } from "age-encryption";
import { fail } from "../errors.js";
import { MIB, readText } from "../files/read.js";
import { quote } from "../text/words.js";
import { damaged } from "./state.js";

function encrypterFor(recipients: readonly string[]): Encrypter {
  const encrypter = new Encrypter();
  for (const recipient of recipients) {
    try {
      encrypter.addRecipient(recipient);
    } catch {
      // It may be an identity, pasted by mistake.
      const shown = recipient.startsWith("age1") ? quote(recipient) : "This";
      fail(
        "usage",
        `${shown} is not an age recipient.`,
        "Give the public key, age1…, as age-keygen -y prints it.",
        "--age-recipient",
      );
    }
  }
  return encrypter;
}

export function checkRecipients(recipients: readonly string[]): void {
  encrypterFor(recipients);
}

export async function encrypt(text: string, recipients: readonly string[]): Promise<string> {
  return armor.encode(await encrypterFor(recipients).encrypt(text));
}

function identityFile(named: string | undefined): string | undefined {
  const { CERTGEN_AGE_KEY_FILE, SOPS_AGE_KEY_FILE, XDG_CONFIG_HOME } = process.env;
  const usual = join(XDG_CONFIG_HOME ?? join(homedir(), ".config"), "sops/age/keys.txt");
  return [named, CERTGEN_AGE_KEY_FILE, SOPS_AGE_KEY_FILE].find(Boolean) ?? (existsSync(usual) ? usual : undefined);
}

/** Whether there is an identity at hand, and it opens nothing that is encrypted to these recipients. */
export async function locksOut(recipients: readonly string[], keyFile: string | undefined): Promise<boolean> {
  if (identityFile(keyFile) === undefined) return false;
  return decrypt(await encrypt("", recipients), keyFile, "").then(
    () => false,
    () => true,
  );
}

export async function decrypt(armoured: string, keyFile: string | undefined, where: string): Promise<string> {
  const remedy =
    "Point CERTGEN_AGE_KEY_FILE, SOPS_AGE_KEY_FILE or --age-key-file at the identity of one of its recipients.";
  const file =
    identityFile(keyFile) ??
    fail("state-encrypted", "The state is encrypted, and no age identity was given.", remedy, where);
  const decrypter = new Decrypter();
  const lines = readText(file, MIB)
    .split("\n")
    .map((line) => line.trim());
  if (!lines.some((line) => line.startsWith("AGE-SECRET-KEY-")))
    fail("state-encrypted", "It holds no age identity.", remedy, file);
  for (const [index, line] of lines.entries()) {
    try {
      if (line.startsWith("AGE-SECRET-KEY-")) decrypter.addIdentity(line);
    } catch {
      fail("state-encrypted", "This age identity is garbled.", "Copy it again.", `${file}:${index + 1}`);
    }
  }
  try {
    return await decrypter.decrypt(armor.decode(armoured), "text");
  } catch (error) {
    if (String(error).includes("no identity matched"))
      fail("state-encrypted", `No age identity in ${file} opens the state.`, remedy, where);
    damaged("it cannot be decrypted", where);
  }
}
