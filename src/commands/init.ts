import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { readBundled } from "../bundled.js";
import { fail } from "../errors.js";
import { makeFolder, replaceFile } from "../files/write.js";
import { NAMESPACE } from "../profile/fields.js";
import { SCHEMA_FILE, starterProfile } from "../profile/starter.js";
import { quote } from "../text/words.js";

/** Writes a first profile, and beside it the schema that editors check it with. Gives the files written. */
export function init(file: string, name: string | undefined, base: string | undefined): string[] {
  if (existsSync(file)) fail("file", "It already exists.", "Name another file.", file);
  if (name !== undefined && NAMESPACE.parse(name) === undefined)
    fail("usage", `${quote(name)} is not a valid profile name.`, NAMESPACE.remedy(name), "--name");
  const text = starterProfile(name, base, dirname(file));
  const schema = join(dirname(file), SCHEMA_FILE);
  makeFolder(dirname(file));
  replaceFile(file, text, 0o644);
  if (existsSync(schema)) return [file];
  replaceFile(schema, readBundled(`profiles/${SCHEMA_FILE}`), 0o644);
  return [file, schema];
}
