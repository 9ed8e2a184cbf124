// The profile, narrowed to one member's one certificate, with the control plane as its signer.
import { fail } from "../../errors.js";
import { enrollmentOf, specForMember } from "../../fleet/enrollment.js";
import { DEFAULT_MODE } from "../../fleet/modes.js";
import { digest } from "../../pki/digest.js";
import { expand, installName } from "../../profile/expand.js";
import type { Profile } from "../../profile/load.js";
import type { CertificateSpec, Spec } from "../../profile/spec.js";
import type { SetVars } from "../../profile/vars.js";

/** A member is an install of its own, under this name. A bad member name is refused here, before it becomes a path. */
export function memberInstallName(profile: Profile, member: string): string {
  specForMember(profile, new Map(), enrollmentOf(expand(profile)), member, DEFAULT_MODE);
  const long = `${installName(profile)}-${member}`;
  return long.length > 63 ? `${long.slice(0, 54)}-${digest(long).slice(0, 8)}` : long;
}

export function memberSpec(
  profile: Profile,
  vars: SetVars,
  member: string,
  server: string,
  requester: string | undefined,
): Spec {
  const enrollment = enrollmentOf(expand(profile, vars));
  const whole = specForMember(profile, vars.values, enrollment, member, DEFAULT_MODE);
  const { authority, signer } = enrollment;
  const listed =
    whole.certificates.get(`${enrollment.component}/${member}`) ??
    fail("profile", `${enrollment.component} gives ${member} no certificate.`, "Check its modes.");
  const outputs = whole.outputs.filter(({ holds }) => holds.kind === "certificate" && holds.certificate === listed);
  const dialled = { context: "default", ...outputs[0]?.kubeconfig, server, trust: authority };
  const certificate: CertificateSpec = {
    ...listed,
    requester,
    file: listed.component,
    kubeconfig: { ...dialled, file: `${listed.component}.kubeconfig` },
  };
  const source = {
    kind: "signer",
    name: signer,
    cluster: member,
    approve: false,
    ca: undefined,
    timeout: undefined,
  } as const;
  return {
    ...whole,
    name: memberInstallName(profile, member),
    defaultCluster: member,
    clusters: [member],
    members: new Map(),
    agents: undefined,
    users: { ...whole.users, authority: undefined, isUsed: false, listed: new Map() },
    authorities: new Map([
      [authority, { name: authority, file: "ca", startsAs: undefined, source, where: listed.where }],
    ]),
    keyPairs: new Map(),
    switchedOff: { authorities: new Map(), keyPairs: new Map() },
    certificates: new Map([[certificate.id, certificate]]),
    outputs: outputs.map((output) => ({
      ...output,
      kubeconfig: output.kubeconfig && dialled,
      holds: { kind: "certificate", certificate, authority },
    })),
    bundleTargets: [],
    adoption: { secrets: [], from: [] },
    warnings: [],
  };
}
