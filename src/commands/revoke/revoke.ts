// Locking out every earlier credential of one name.
import { fail } from "../../errors.js";
import { Install, type Settings } from "../../pipeline/install.js";
import { grantsOf } from "../../plan/revocation/grants.js";
import { meantBy, type RevocationWay, rotationsFor, wayOf } from "../../plan/revocation/way.js";
import { withGenerations } from "../../profile/generations.js";
import type { Spec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import { unfinished } from "./progress.js";
import type { RevokeReport, RevokeRequest } from "./types.js";
import { viaBinding } from "./via-binding.js";
import { viaRotation } from "./via-rotation.js";

/** A revocation that has begun goes on as it began: the certificates that decided its way are gone by now. */
function wayToGo(spec: Spec, state: State, name: string, now: number): RevocationWay {
  const [certificate, begun] = [spec.certificates.get(name), unfinished(state, name)];
  if (begun?.distrusted) return { kind: "rotation", distrusted: begun.distrusted, why: "its rotation has begun" };
  return begun && certificate
    ? { kind: "binding", certificate, grants: grantsOf(spec, certificate) }
    : wayOf(spec, state, name, now);
}

/** For a member whose key we hold, and that has left the profile: the Spec that it had. */
function specOfDeparted(install: Install, spec: Spec, state: State, id: string): Spec | undefined {
  const [, member] = id.split("/");
  if (
    member === undefined ||
    spec.certificates.has(id) ||
    !state.certificates.has(id) ||
    spec.outputs.some((each) => each.member === member)
  )
    return undefined;
  return withGenerations(install.specWith(new Map([...state.vars, [spec.fleet.list, [member]]])), state.generations);
}

export async function revoke(settings: Settings, request: RevokeRequest): Promise<RevokeReport> {
  const install = await Install.open(settings);
  const { spec: listed, before, now } = await install.read();
  if (before === undefined)
    fail("state-missing", "There is no state, so there is nothing to revoke.", "Check --state.", install.store.place);
  const name = meantBy(listed, before, request.name);
  const former = specOfDeparted(install, listed, before, name);
  const spec = former ?? listed;
  const way = wayToGo(spec, before, name, now);
  const given = { install, spec, before, now, name, hasLeft: former !== undefined, request };
  const outcome = way.kind === "binding" ? await viaBinding(given, way) : await viaRotation(given, way);
  const rotations = way.kind === "rotation" ? rotationsFor(before, way.distrusted) : [];
  return { name, way: way.kind, rotations, finished: false, trials: [], unproved: [], next: [], ...outcome };
}
