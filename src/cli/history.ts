import { Argument } from "commander";
import { history } from "../api/calls.js";
import { HISTORY } from "../api/command-options.js";
import type { HistoryOptions } from "../api/options.js";
import { printable } from "../text/words.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { type Cell, print, printJson, table } from "./terminal.js";

const COLOURS = { current: undefined, superseded: "yellow", revoked: "dim", expired: "dim" } as const;

export const declaration: Declaration = {
  description: "list every certificate, and whether it still works",
  argument: new Argument("[name]", "only this component, member or Secret"),
  options: HISTORY,
  examples: ["certgen history karmada-scheduler-config --profile karmada.yaml"],
  async action(name: string | undefined, flags: Flags<HistoryOptions>) {
    const report = await history({ ...optionsOf(flags), name });
    if (flags.output === "json") return printJson(report);
    const rows = report.certificates.map((each): Cell[] => [
      each.name,
      [each.state, COLOURS[each.state]],
      each.reason,
      each.notBefore.slice(0, 16),
      each.notAfter.slice(0, 16),
      each.serial.slice(0, 12),
      each.key.slice(0, 12),
      `${each.authority} ${each.ca.slice(0, 12)}`,
      [each.cn, ...each.o.map((group) => `O=${group}`)].join(" "),
    ]);
    print(table([["NAME", "STATE", "WHY", "FROM (UTC)", "UNTIL", "SERIAL", "KEY", "CA", "SUBJECT"], ...rows]));
    if (report.certificates.some(({ state }) => state === "superseded"))
      print(["", "A superseded certificate may still work. certgen revoke NAME locks it out."]);
    print([...new Set(report.certificates.flatMap(({ opens }) => opens))].map(printable));
  },
};
