// Two lint rules about the whole graph of imports in src/, which rules about single imports cannot express.
import { readFileSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import ts from "typescript";

const imports = new Map();

/** What a file imports: files of ours by their path, and packages by their name. */
function importsOf(file) {
  if (imports.has(file)) return imports.get(file);
  const found = [];
  const note = ({ text }, isType, names = []) =>
    found.push({
      to: text.startsWith(".") ? resolve(dirname(file), text.replace(/\.js$/, ".ts")) : text,
      isType,
      names,
    });
  const visit = (node) => {
    if (ts.isImportDeclaration(node)) {
      const { isTypeOnly, namedBindings } = node.importClause ?? {};
      const names = namedBindings?.elements?.filter((each) => !each.isTypeOnly).map(({ name }) => name.text);
      note(node.moduleSpecifier, isTypeOnly, names ?? ["*"]);
    } else if (ts.isExportDeclaration(node) && node.moduleSpecifier) note(node.moduleSpecifier, node.isTypeOnly);
    else if (node.expression?.kind === ts.SyntaxKind.ImportKeyword && ts.isStringLiteral(node.arguments[0]))
      note(node.arguments[0], false, ["*"]);
    ts.forEachChild(node, visit);
  };
  visit(ts.createSourceFile(file, readFileSync(file, "utf8"), ts.ScriptTarget.Latest));
  imports.set(file, found);
  return found;
}

/** A shortest chain of imports from `start` to one that `isGoal`, through those that `follows`. */
function chainTo(start, isGoal, follows) {
  const chains = new Map([[start, [start]]]);
  for (const [file, chain] of chains)
    for (const each of importsOf(file)) {
      if (isGoal(each)) return [...chain, each.to];
      if (each.to.endsWith(".ts") && follows(each) && !chains.has(each.to)) chains.set(each.to, [...chain, each.to]);
    }
  return undefined;
}

const ruleOf = (message, find) => ({
  create: (context) => ({
    Program(node) {
      const chain = find(context.filename)?.map((file) => (file.endsWith(".ts") ? relative(context.cwd, file) : file));
      if (chain) context.report({ node, message: `${message}: ${chain.join(" > ")}` });
    },
  }),
});

/** Of the modules that reach outside the process, the functions that only read. */
const READING = {
  "node:fs": /^(read(File|dir|link)?Sync|(f?stat|exists|realpath|open|close)Sync)$/,
  "node:net": /^isIP(v[46])?$/,
  ...Object.fromEntries(["fs/promises", "http", "https", "tls", "child_process"].map((name) => [`node:${name}`, /^$/])),
};
/** With only its type, a function can still be handed a client and write through it. */
const CLIENT = /\/kube\/(api|clusters|connections)\.ts$|\/clock\.ts$/;

function canWrite({ to, isType, names }) {
  return CLIENT.test(to) || (!isType && to in READING && !names.every((name) => READING[to].test(name)));
}

export default {
  rules: {
    "no-cycle": ruleOf("These files import each other", (file) =>
      chainTo(
        file,
        ({ to }) => to === file,
        () => true,
      ),
    ),
    "no-writes": ruleOf("This must be pure, and can reach what writes or waits", (file) =>
      chainTo(file, canWrite, ({ isType }) => !isType),
    ),
  },
};
