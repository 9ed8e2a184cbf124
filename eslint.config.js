import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";
import graph from "./scripts/import-rules.js";

/** The folders of src/. Each may import from its own row and from those below. */
const LAYERS = [
  ["cli", "api"],
  ["commands"],
  ["pipeline"],
  ["plan"],
  ["issuers"],
  ["keys"],
  ["workloads"],
  ["fleet"],
  ["render"],
  ["sinks"],
  ["inventory"],
  ["report"],
  ["profile", "state", "kube", "pki"],
  ["files", "yaml", "text"],
];

/** Refuses static and dynamic imports of what these regular expressions match. */
function forbid(files, reasons) {
  const rules = Object.entries(reasons).flatMap(([pattern, message]) =>
    ["ImportDeclaration", "ImportExpression", "ExportNamedDeclaration"].map((node) => ({
      selector: `${node}[source.value=/${pattern.replaceAll("/", "\\x2f")}/]`,
      message,
    })),
  );
  return { files: [files], rules: { "no-restricted-syntax": ["error", ...rules] } };
}

function rulesFor(folder) {
  const above = LAYERS.slice(
    0,
    LAYERS.findIndex((row) => row.includes(folder)),
  ).flat();
  return {
    // The table of members' modes imports nothing, so every layer may read it.
    ...(above.length > 0 && { [`^(\\.\\./)+(${above.join("|")})/(?!modes\\.js)`]: "Imports point down the layers." }),
    ...(folder !== "pki" && { "^@peculiar/": "Only pki sees the X.509 library." }),
    ...((folder === "plan" || folder === "render") && {
      "^node:fs|^(\\.\\./)+files/read\\.js": "This layer is given what was read.",
    }),
  };
}

const ANOTHER_COMMAND = "No command imports another.";

export default defineConfig(
  { ignores: ["dist", "out", "release", ".tools*"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ["src/**/*.ts"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { graph },
    rules: {
      "graph/no-cycle": "error",
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      // Key usages are bit flags.
      "@typescript-eslint/no-unsafe-enum-assignment": "off",
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": "off",
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
    },
  },
  { files: ["src/{plan,render,workloads/analysis,workloads/rewiring}/**"], rules: { "graph/no-writes": "error" } },
  LAYERS.flat().map((folder) => forbid(`src/${folder}/**`, rulesFor(folder))),
  forbid("src/commands/*.ts", { ...rulesFor("commands"), "^\\./": ANOTHER_COMMAND }),
  forbid("src/commands/*/*.ts", { ...rulesFor("commands"), "^\\.\\./[^.]": ANOTHER_COMMAND }),
);
