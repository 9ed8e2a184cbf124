// --members-from: the members of a fleet from a file, or from the objects that stand for them in a cluster.
import { fail } from "../errors.js";
import { readText } from "../files/read.js";
import type { Api } from "../kube/api.js";
import { type KubeObject, objectsIn } from "../kube/objects.js";
import { fleetOf } from "../profile/expand.js";
import { MAX_PROFILE_BYTES, type Profile } from "../profile/load.js";
import { nameFault } from "../profile/members.js";
import { varsSchema } from "../profile/schema.js";
import type { FleetRules } from "../profile/spec.js";
import type { ListItem, ModeChange, VarEdits } from "../profile/vars.js";
import type { Warn } from "../text/logger.js";
import { parseDocuments } from "../yaml/read.js";
import { checkShape } from "../yaml/shape.js";
import { hasAgent } from "./list-members.js";
import { AGENTLESS_MODE } from "./modes.js";

/** A listed member keeps its context and vars, and one with an agent also keeps any mode that has one. */
function membersIn(objects: readonly KubeObject[], rules: FleetRules, warn: Warn): ListItem[] {
  const { source } = rules;
  return objects.flatMap((object): ModeChange | never[] => {
    if (object.kind !== source?.kind) return [];
    const { name } = object.metadata;
    // An agent may create these objects, so a bad name must not stop the whole fleet.
    const fault = nameFault(name, rules);
    if (fault) warn(`${fault.message} It is passed over.`);
    return fault ? [] : { name, changes: true, [hasAgent(object, source) ? "unless" : "mode"]: AGENTLESS_MODE };
  });
}

function readMembers(file: string, rules: FleetRules, warn: Warn): ListItem[] {
  const text = readText(file, MAX_PROFILE_BYTES);
  const bare = text.replace(/#.*|^---$/gm, "");
  const plain = !/[:[{]|^\s*- /m.test(bare);
  const documents = plain ? [] : parseDocuments(text, file, "text");
  const objects = documents.flatMap((document) => objectsIn(document, file) ?? []);
  const items = plain
    ? bare.split(/[\s,]+/).filter(Boolean)
    : objects.length > 0
      ? membersIn(objects, rules, warn)
      : (checkShape(varsSchema, { [rules.list]: documents.flat() }, "var", () => file)[rules.list] as ListItem[]);
  // With --prune, believing it would cut off the whole fleet.
  if (items.length === 0)
    fail(
      "var",
      "It lists no member.",
      `If a command made it, check that command. To have none, pass --set ${rules.list}=`,
      file,
    );
  return items;
}

/** A file is the whole list. A cluster only adds to it: a member is given its identity before its object exists. */
export async function withMembersFrom(
  profile: Profile,
  edits: VarEdits,
  from: string,
  apiOf: (cluster: string) => Promise<Api>,
  warn: Warn,
): Promise<VarEdits> {
  const rules = fleetOf(profile);
  const { list, source } = rules;
  if (from !== "cluster")
    return {
      ...edits,
      set: { ...edits.set, [list]: readMembers(from, rules, warn) },
      setBy: "--set or --members-from",
    };
  if (source === undefined)
    fail(
      "usage",
      "The profile does not say which objects stand for members.",
      "Add fleet.source, or name a file.",
      "--members-from",
    );
  const found = membersIn(
    await (await apiOf(source.cluster)).list({ apiVersion: source.apiVersion, kind: source.kind }),
    rules,
    warn,
  );
  return { ...edits, add: { ...edits.add, [list]: [...found, ...(edits.add?.[list] ?? [])] } };
}
