import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

const PIPELINE = ["profile", "inventory", "plan", "issuance", "render", "state", "cluster"];
const FEATURES = ["install", "adoption", "apply", "audit", "rotation", "enrollment", "kustomize"];

/** Imports point one way: cli, the features, the pipeline, pki. Only pki sees the X.509 library. */
function layer(folders, above) {
  const library = folders.includes("pki") ? [] : ["@peculiar/*"];
  const group = [...above.map((name) => `../${name}/*`), ...library];
  return {
    files: folders.map((name) => `src/${name}/**`),
    rules: { "no-restricted-imports": ["error", { patterns: [{ group }] }] },
  };
}

export default defineConfig(
  { ignores: ["dist", "out", ".tools"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ["src/**/*.ts"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      // Key usages are bit flags.
      "@typescript-eslint/no-unsafe-enum-assignment": "off",
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": "off",
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
    },
  },
  layer(["cli"], []),
  layer(FEATURES, ["cli"]),
  layer(PIPELINE, ["cli", ...FEATURES]),
  layer(["pki", "input"], ["cli", ...FEATURES, ...PIPELINE]),
);
