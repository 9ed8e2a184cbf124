import * as z from "zod/mini";
import { varsSchema } from "../../profile/schema.js";
import { digText, isMapping } from "../../yaml/read.js";
import { checkShape, dotted } from "../../yaml/shape.js";

const text = z.optional(z.string());
const flag = z.optional(z.enum(["true", "false"]));
const common = {
  apiVersion: z.literal("certgen/v1"),
  // kustomize adds annotations of its own.
  metadata: z.optional(z.unknown()),
  profile: z.string(),
  state: text,
  cluster: text,
  values: z.optional(z.nullable(varsSchema)),
  ageKeyFile: text,
};
const generator = z.strictObject({
  ...common,
  kind: z.literal("Secrets"),
  nameHash: flag,
  behavior: z.optional(z.enum(["create", "merge", "replace"])),
});
const transformer = z.strictObject({ ...common, kind: z.literal("CABundles"), checksums: flag });

const rewiring = z.strictObject({ ...common, kind: z.literal("Rewire"), except: z.optional(z.array(z.string())) });
const SHAPES = { Secrets: generator, CABundles: transformer, Rewire: rewiring };
export const PLUGIN_KINDS = ["Secrets", "CABundles", "Rewire"] as const;

export type RewireConfig = z.output<typeof rewiring>;
export type GeneratorConfig = z.output<typeof generator>;
export type TransformerConfig = z.output<typeof transformer>;
export type PluginConfig = GeneratorConfig | TransformerConfig | RewireConfig;

/** `data` has every scalar as text. kustomize rewrites the config before we see it, so a fault has a field but no line. */
export function readConfig(data: unknown): PluginConfig {
  const kind = digText(data, "kind") ?? "";
  const locate = (path: readonly PropertyKey[]): string =>
    `${kind} ${digText(data, "metadata", "name") ?? ""}, at ${dotted(path) || "the top"}`;
  const known = checkShape(z.object({ kind: z.enum(PLUGIN_KINDS) }), isMapping(data) ? data : {}, "profile", locate);
  return checkShape(SHAPES[known.kind], data, "profile", locate);
}
