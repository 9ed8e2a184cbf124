import * as z from "zod/mini";
import { profileSchema } from "./schema.js";

/** The JSON Schema for editors. They read `8080` and `true` as a number and a boolean, where certgen reads text. */
export function jsonSchemaText(): string {
  const schema = z.toJSONSchema(profileSchema, {
    target: "draft-7",
    override: ({ jsonSchema, path }) => {
      const open = jsonSchema.enum === undefined && jsonSchema.const === undefined && path.at(-1) !== "propertyNames";
      if (jsonSchema.type === "string" && open) Object.assign(jsonSchema, { type: ["string", "number", "boolean"] });
    },
  });
  return `${JSON.stringify({ title: "certgen profile", ...schema }, null, 1)}\n`;
}
