import { Command, CommanderError } from "commander";
import { readBundled } from "../bundled.js";
import { CertgenError, errno, fail, withoutKeys } from "../errors.js";
import { printable, quote, suggest } from "../text/words.js";
import { addCommand, type Declaration, withExamples } from "./flags.js";
import { arrangeHelp } from "./help.js";
import { paint } from "./terminal.js";

const COMMANDS = new Map<string, () => Promise<{ declaration: Declaration }>>([
  ["generate", () => import("./generate.js")],
  ["init", () => import("./init.js")],
  ["diff", () => import("./diff.js")],
  ["adopt", () => import("./adopt.js")],
  ["migrate", () => import("./migrate.js")],
  ["kustomize", () => import("./kustomize.js")],
  ["rewire", () => import("./rewire.js")],
  ["audit", () => import("./audit.js")],
  ["apply", () => import("./apply.js")],
  ["rotate-ca", () => import("./rotate-ca.js")],
  ["ca", () => import("./ca.js")],
  ["status", () => import("./status.js")],
  ["history", () => import("./history.js")],
  ["revoke", () => import("./revoke.js")],
  ["readmit", () => import("./readmit.js")],
  ["user", () => import("./user.js")],
  ["state", () => import("./state.js")],
  ["token", () => import("./token.js")],
  ["join", () => import("./join.js")],
  ["approve", () => import("./approve.js")],
  ["completion", () => import("./completion.js")],
]);

/** Only the command that is to run is set up, unless all are to be described. */
function commandsFor(argv: readonly string[]): typeof COMMANDS {
  const [first = "help"] = argv;
  const named = first.startsWith("-") && first !== "-h" && first !== "--help" ? "generate" : first;
  const load = COMMANDS.get(named);
  return load && named !== "completion" ? new Map([[named, load]]) : COMMANDS;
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
  for (const [name, load] of commandsFor(argv)) addCommand(program, name, (await load()).declaration);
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
