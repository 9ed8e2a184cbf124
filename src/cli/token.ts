import { Argument } from "commander";
import { createToken, deleteTokens, listTokens, pushTokens } from "../api/calls.js";
import { TOKEN_CREATE, TOKEN_DELETE, TOKEN_LIST, TOKEN_PUSH } from "../api/command-options.js";
import type { PushTokenOptions, TokenOptions } from "../api/options.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { print, printAs, printJson, printNotice, table } from "./terminal.js";

const create: Declaration = {
  description: "make a token, and print the join command",
  options: TOKEN_CREATE,
  examples: ["certgen token create --member member1 --ttl 1h"],
  async action(flags: Flags<TokenOptions>) {
    const created = await createToken(optionsOf(flags));
    if (flags.output === "json") return printJson(created);
    const message = `Run this on the member before ${created.expires}, while certgen approve runs here:`;
    printNotice({ level: "note", message });
    print([created.command]);
  },
};

const list: Declaration = {
  description: "list tokens, without their secrets",
  options: TOKEN_LIST,
  examples: ["certgen token list"],
  async action(flags: Flags<TokenOptions>) {
    const tokens = await listTokens(optionsOf(flags));
    const rows = tokens.map(({ id, expires, member, groups }) => [
      id,
      expires ?? "never",
      member ?? "any",
      groups.join(),
    ]);
    printAs(flags.output, { tokens }, () => table([["ID", "EXPIRES", "MEMBER", "GROUPS"], ...rows]));
  },
};

const remove: Declaration = {
  description: "delete tokens",
  argument: new Argument("[id...]", "a token's first six characters"),
  options: TOKEN_DELETE,
  examples: ["certgen token delete abcdef"],
  async action(ids: string[], flags: Flags<TokenOptions>) {
    const deleted = await deleteTokens(optionsOf(flags), ids);
    printAs(flags.output, { deleted }, () => deleted.map((id) => `The token ${id} is gone.`));
  },
};

const push: Declaration = {
  description: "give push members tokens of limited life, and renew those that are due",
  options: TOKEN_PUSH,
  examples: ["certgen token push --ttl 24h"],
  async action(flags: Flags<PushTokenOptions>) {
    const tokens = await pushTokens(optionsOf(flags));
    const rows = tokens.map(({ member, secret = "", action, notAfter = "never", message }) => [
      member,
      secret,
      action,
      message ?? notAfter,
    ]);
    printAs(flags.output, { tokens }, () =>
      rows.length > 0 ? table([["MEMBER", "SECRET", "ACTION", "EXPIRES"], ...rows]) : ["There is no push member."],
    );
    if (flags.dryRun) printNotice({ level: "note", message: "Dry run: nothing was written." });
    const hasEndless = tokens.some(({ action }) => action === "endless");
    if (hasEndless) printNotice({ level: "note", message: "To replace the tokens that never expire, add --ttl 24h." });
    process.exitCode = tokens.some(({ action }) => action === "error") ? 2 : Number(hasEndless);
  },
};

export const declaration: Declaration = {
  description: "bootstrap tokens, with which members join, and the tokens of push members",
  subcommands: { create, list, delete: remove, push },
};
