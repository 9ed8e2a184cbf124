import { Argument } from "commander";
import { addUser, listUsers, removeUser, userKubeconfig } from "../api/calls.js";
import { USER_ADD, USER_KUBECONFIG, USER_LIST, USER_REMOVE } from "../api/command-options.js";
import type { AddUserOptions, InstallOptions, RemoveUserOptions, UserKubeconfigOptions } from "../api/options.js";
import { describeRights } from "../plan/users/status.js";
import { printable } from "../text/words.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { printRevocation } from "./revoke.js";
import { printAs, table } from "./terminal.js";

const NAME = new Argument("<name>", "such as an e-mail address");

const add: Declaration = {
  description: "issue a certificate and bind a role to it, or renew them",
  argument: NAME,
  options: USER_ADD,
  examples: [
    "certgen user add dev@example.com --role edit --namespace shop",
    "certgen user add deploy --role view --ttl 30d --csr deploy.csr",
  ],
  async action(name: string, flags: Flags<Omit<AddUserOptions, "name">>) {
    const user = await addUser({ ...optionsOf(flags), name });
    const line = `${name} ${flags.dryRun ? "would have" : "has"} ${describeRights(user)}, until ${user.notAfter ?? "its signer says"}.`;
    printAs(flags.output, user, () =>
      [line, ...(flags.dryRun ? ["Dry run: nothing was written."] : user.next)].map(printable),
    );
  },
};

const kubeconfig: Declaration = {
  description: "print a user's current kubeconfig",
  argument: NAME,
  options: USER_KUBECONFIG,
  examples: ["certgen user kubeconfig dev@example.com > dev.kubeconfig"],
  async action(name: string, flags: Flags<Omit<UserKubeconfigOptions, "name">>) {
    const report = await userKubeconfig({ ...optionsOf(flags), name });
    printAs(flags.output, report, () => [report.kubeconfig.trimEnd()]);
  },
};

const list: Declaration = {
  description: "list the users, their rights and when those end",
  options: USER_LIST,
  examples: ["certgen user list"],
  async action(flags: Flags<InstallOptions>) {
    const users = await listUsers(optionsOf(flags));
    const rows = users.map((user) =>
      [
        user.name,
        describeRights(user),
        user.state,
        [user.notAfter, user.earlierNotAfter && `(an earlier one: ${user.earlierNotAfter})`].filter(Boolean).join(" "),
        user.autoRenew ? "yes" : "no",
        user.keyHolder,
      ].map(printable),
    );
    printAs(flags.output, { users }, () =>
      rows.length > 0
        ? table([["NAME", "RIGHTS", "STATE", "EXPIRES", "RENEWS", "KEY WITH"], ...rows])
        : ["There is no user."],
    );
  },
};

const remove: Declaration = {
  description: "lock a user out, prove it, and take it off the list",
  argument: NAME,
  options: USER_REMOVE,
  examples: ["certgen user remove dev@example.com"],
  async action(name: string, flags: Flags<Omit<RemoveUserOptions, "name">>) {
    printRevocation(await removeUser({ ...optionsOf(flags), name }), flags);
  },
};

export const declaration: Declaration = {
  description: "a key of their own for each person and CI system",
  subcommands: { add, kubeconfig, list, remove },
};
