// Rewrites profiles/profile.schema.json from the schema that certgen itself checks profiles with.
import { writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

const { outputFiles } = buildSync({
  entryPoints: ["src/profile/json-schema.ts"],
  bundle: true,
  format: "esm",
  write: false,
});
const { jsonSchemaText } = await import(
  `data:text/javascript;base64,${Buffer.from(outputFiles[0].text).toString("base64")}`
);
writeFileSync("profiles/profile.schema.json", jsonSchemaText());
