// Rewrites profiles/profile.schema.json from the schema that certgen itself checks profiles with.
import { writeFileSync } from "node:fs";
import { importSource } from "./import-source.js";

const { jsonSchemaText } = await importSource("src/profile/json-schema.ts");
writeFileSync("profiles/profile.schema.json", jsonSchemaText());
