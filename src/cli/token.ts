import type { Command } from "commander";
import { createToken, deleteTokens, listTokens, pushTokens } from "../api/calls.js";
import type { OptionTable } from "../api/check-options.js";
import { TOKEN_CREATE, TOKEN_DELETE, TOKEN_LIST, TOKEN_PUSH } from "../api/command-options.js";
import type { PushTokenOptions, TokenOptions } from "../api/options.js";
import { type Flags, optionsOf, withExamples, withFlags } from "./flags.js";
import { print, printJson, printNotice, table } from "./terminal.js";

export function addToken(program: Command): void {
  const token = program
    .command("token")
    .description("bootstrap tokens, with which members join, and the tokens of push members");
  const subcommand = (name: string, description: string, options: OptionTable): Command =>
    withFlags(token.command(name).description(description), options);

  withExamples(
    subcommand("create", "make a token, and print the join command", TOKEN_CREATE),
    "certgen token create --member member1 --ttl 1h",
  ).action(async (flags: Flags<TokenOptions>) => {
    const created = await createToken(optionsOf(flags));
    if (flags.output === "json") return printJson(created);
    printNotice({
      level: "note",
      message: `Run this on the member before ${created.expires}, while certgen approve runs here:`,
    });
    print([created.command]);
  });
  withExamples(subcommand("list", "list tokens, without their secrets", TOKEN_LIST), "certgen token list").action(
    async (flags: Flags<TokenOptions>) => {
      const tokens = await listTokens(optionsOf(flags));
      if (flags.output === "json") printJson({ tokens });
      else
        print(
          table([
            ["ID", "EXPIRES", "MEMBER", "GROUPS"],
            ...tokens.map(({ id, expires, member, groups }) => [
              id,
              expires ?? "never",
              member ?? "any",
              groups.join(),
            ]),
          ]),
        );
    },
  );
  withExamples(
    subcommand("delete", "delete tokens", TOKEN_DELETE).argument("[id...]", "a token's first six characters"),
    "certgen token delete abcdef",
  ).action(async (ids: string[], flags: Flags<TokenOptions>) => {
    const deleted = await deleteTokens(optionsOf(flags), ids);
    if (flags.output === "json") printJson({ deleted });
    else print(deleted.map((id) => `The token ${id} is gone.`));
  });

  const push = subcommand("push", "give push members tokens of limited life, and renew those that are due", TOKEN_PUSH);
  withExamples(push, "certgen token push --ttl 24h").action(async (flags: Flags<PushTokenOptions>) => {
    const tokens = await pushTokens(optionsOf(flags));
    const rows = tokens.map(({ member, secret = "", action, notAfter = "never", message }) => [
      member,
      secret,
      action,
      message ?? notAfter,
    ]);
    if (flags.output === "json") printJson({ tokens });
    else
      print(
        rows.length > 0 ? table([["MEMBER", "SECRET", "ACTION", "EXPIRES"], ...rows]) : ["There is no push member."],
      );
    if (flags.dryRun) printNotice({ level: "note", message: "Dry run: nothing was written." });
    if (tokens.some(({ action }) => action === "endless"))
      printNotice({ level: "note", message: "To replace the tokens that never expire, add --ttl 24h." });
    process.exitCode = tokens.some(({ action }) => action === "error")
      ? 2
      : Number(tokens.some(({ action }) => action === "endless"));
  });
}
