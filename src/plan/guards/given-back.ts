// After certgen migrate --undo, a watcher or a script that still runs must not take the install over again.
import { isGivenBack } from "../../profile/spec.js";
import type { Guard } from "../draft.js";

export const givenBack: Guard = ({ spec, command }, _draft, { clusters }) => {
  if (!isGivenBack(spec) || clusters?.migration) return undefined;
  const isDone = spec.rewiring.by === "undone";
  const finish = isDone ? "Stop whatever runs certgen on it." : `To finish that: ${command(["migrate", "--undo"])}`;
  return {
    code: "usage",
    message: `This install ${isDone ? "was" : "is being"} given back to its installer. Nothing was written.`,
    remedy: `${finish}\nTo take it over again: ${command(["migrate"])}`,
  };
};
