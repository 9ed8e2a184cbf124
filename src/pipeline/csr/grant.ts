// The rights of a member that holds its own key. The vars need not list it, so they are written here and not by apply.
import { fail } from "../../errors.js";
import { enrollmentOf, JOINED_LABEL, specForMember } from "../../fleet/enrollment.js";
import { DEFAULT_MODE } from "../../fleet/modes.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { refOf } from "../../kube/objects.js";
import { boundUsers } from "../../kube/rbac.js";
import type { Snapshot } from "../../plan/facts.js";
import { grantsOf } from "../../plan/revocation/grants.js";
import { compareManifest } from "../../plan/secrets/manifest.js";
import { expectedFromState } from "../../plan/trust/expected.js";
import { baseOf, withGenerations } from "../../profile/generations.js";
import type { Spec } from "../../profile/spec.js";
import { materialOf } from "../../render/material.js";
import { addMetadata, renderObjects } from "../../render/objects.js";
import { put } from "../../sinks/put.js";
import { emptyState, type Generation } from "../../state/state.js";
import type { Install } from "../install.js";

/** The name that a member goes by. If state is lost or not at hand, its bindings still show a revocation. */
export async function memberUser(
  install: Install,
  { spec, vars, before }: Snapshot,
  api: Api,
  member: string,
): Promise<{ spec: Spec; user: Generation }> {
  const enrollment = enrollmentOf(spec);
  const own = specForMember(install.profile, vars, enrollment, member, DEFAULT_MODE);
  const certificate = own.certificates.get(`${enrollment.component}/${member}`);
  const base = certificate?.cn ?? "";
  const held = before?.generations?.[base];
  if (certificate === undefined || (held && held.seenAt === undefined))
    return { spec: own, user: held ?? { current: base } };
  const [grant] = grantsOf(own, certificate).filter(({ cluster }) => cluster === api.transport.cluster);
  // Whoever may not read the bindings cannot write them either.
  const binding = grant && (await api.get(refOf(grant.binding)).catch(undefinedOn(403)));
  const [current, ...also] = (binding ? boundUsers(binding) : []).filter((user) => baseOf(user) === base);
  const isMarked = current !== undefined && [current, ...also].some((user) => user !== base);
  return { spec: own, user: isMarked ? { current, also } : (held ?? { current: base }) };
}

export async function grantMember(install: Install, snapshot: Snapshot, api: Api, member: string): Promise<void> {
  const state = snapshot.before ?? emptyState(snapshot.spec.name);
  const { spec, user } = await memberUser(install, snapshot, api, member);
  const { outputs } = withGenerations(spec, { [baseOf(user.current)]: user });
  for (const output of outputs.filter(
    (each) => each.kind === "manifest" && each.member === member && each.cluster === api.transport.cluster,
  )) {
    const material =
      materialOf(state, output.holds) ??
      fail("state-missing", `${output.name} needs the install's state.`, "Pass --state.");
    for (const object of renderObjects(output, material)) {
      const held = await api.get(refOf(object));
      const wanted = addMetadata(object, { labels: { [JOINED_LABEL]: member }, annotations: {} });
      const expected = expectedFromState(snapshot, state, install.settings.command);
      const fits =
        held &&
        (held.kind === "Namespace" || compareManifest(wanted, held, { kind: "nothing" }, expected).action === "keep");
      if (!fits) await put(api, wanted, held).catch(held ? undefinedOn() : undefinedOn(409));
    }
  }
}
