import { Command, CommanderError } from "commander";
import { readBundled } from "../bundled.js";
import { CertgenError, errno, fail, withoutKeys } from "../errors.js";
import { printable, quote, suggest } from "../text/words.js";
import { withExamples } from "./flags.js";
import { arrangeHelp } from "./help.js";
import { paint } from "./terminal.js";

const COMMANDS = new Map<string, () => Promise<(program: Command) => void>>([
  ["generate", async () => (await import("./generate.js")).addGenerate],
  ["init", async () => (await import("./init.js")).addInit],
  ["diff", async () => (await import("./diff.js")).addDiff],
  ["adopt", async () => (await import("./adopt.js")).addAdopt],
  ["migrate", async () => (await import("./migrate.js")).addMigrate],
  ["kustomize", async () => (await import("./kustomize.js")).addKustomize],
  ["rewire", async () => (await import("./rewire.js")).addRewire],
  ["audit", async () => (await import("./audit.js")).addAudit],
  ["apply", async () => (await import("./apply.js")).addApply],
  ["rotate-ca", async () => (await import("./rotate-ca.js")).addRotateCa],
  ["status", async () => (await import("./status.js")).addStatus],
  ["history", async () => (await import("./history.js")).addHistory],
  ["revoke", async () => (await import("./revoke.js")).addRevoke],
  ["state", async () => (await import("./state.js")).addState],
  ["token", async () => (await import("./token.js")).addToken],
  ["join", async () => (await import("./join.js")).addJoin],
  ["approve", async () => (await import("./approve.js")).addApprove],
  ["completion", async () => (await import("./completion.js")).addCompletion],
]);

/** Only the command that is to run is set up, unless all are to be described. */
function commandsFor(argv: readonly string[]): string[] {
  const [first = "help"] = argv;
  const named = first.startsWith("-") && first !== "-h" && first !== "--help" ? "generate" : first;
  if (named !== "completion" && COMMANDS.has(named)) return [named];
  return [...COMMANDS.keys()];
}

async function buildProgram(argv: readonly string[]): Promise<Command> {
  const { version } = JSON.parse(readBundled("package.json")) as { version: string };
  const program = new Command("certgen")
    .description("A distinct certificate for every component, from one declarative profile.")
    .version(version)
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(withoutKeys(text)) })
    .hook("preAction", (_, command) => {
      // An unset shell variable must not quietly mean the current folder, or no cluster at all.
      const empty = command.options.find((option) =>
        [command.getOptionValue(option.attributeName())].flat().includes(""),
      );
      if (empty) fail("usage", "Its value is empty.", "Give a value, or leave the flag out.", empty.long);
    });
  for (const name of commandsFor(argv)) (await COMMANDS.get(name)?.())?.(program);
  arrangeHelp(program);
  return withExamples(program, "certgen --profile karmada.yaml", "certgen status", "certgen help generate");
}

function report(error: unknown): void {
  const known = error instanceof CertgenError;
  const message = withoutKeys(error instanceof Error ? error.message : String(error));
  const remedy = known
    ? error.remedy
    : "This is a fault in certgen. Please report it; CERTGEN_DEBUG=1 shows where it arose.";
  const lines = [
    `${paint("error:", "red", process.stderr)} ${printable(message)}`,
    ...remedy.split("\n").map((line) => `  ${printable(line)}`),
  ];
  if (process.env.CERTGEN_DEBUG && error instanceof Error)
    lines.push(...(error.stack ?? "").split("\n").filter((line) => /^\s+at /.test(line)));
  process.stderr.write(`${lines.join("\n")}\n`);
}

async function main(argv: string[]): Promise<void> {
  try {
    const program = await buildProgram(argv);
    const names = ["help", ...COMMANDS.keys()];
    const [first = "--help"] = argv;
    if (!first.startsWith("-") && !names.includes(first))
      fail("usage", `Unknown command ${quote(first)}.`, suggest(first, names));
    await program.parseAsync(argv, { from: "user" });
  } catch (error) {
    // Commander has already printed its own.
    if (!(error instanceof CommanderError)) report(error);
    process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : 2;
  }
}

// `certgen ... | head` closes the pipe early, which is no fault of ours.
process.stdout.on("error", (error: Error) => {
  if (errno(error) === "EPIPE") return;
  process.stderr.write(`error: Cannot write to stdout: ${error.message}\n`);
  process.exit(2);
});
// `help token create` is `token create --help`.
const words = process.argv.slice(2);
void main(words[0] === "help" ? [...words.slice(1), "--help"] : words);
