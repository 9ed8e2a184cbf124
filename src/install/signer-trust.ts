// The CAs of an authority that is a cluster's signer: those of a file, or else those that we dial the cluster with.
import { fail } from "../errors.js";
import { MIB, readText } from "../files/read.js";
import { trusting } from "../issuers/mirror.js";
import { type ClusterOptions, wantsLive } from "../kube/options.js";
import type { Install } from "../pipeline/install.js";
import { connect } from "../pipeline/sources.js";
import { readCertificates } from "../pki/certificate.js";
import { planCertificates } from "../plan/material.js";
import type { Spec } from "../profile/spec.js";
import type { State } from "../state/state.js";

/** A rerun with nothing to ask for needs no kubeconfig. */
export async function withSignerTrust(
  install: Install,
  spec: Spec,
  start: State,
  renew: ReadonlySet<string>,
  now: number,
): Promise<State> {
  let state = start;
  const options = install.options as ClusterOptions;
  const asking = new Set(
    planCertificates(spec, start, renew, now).flatMap(({ action, certificate }) =>
      action === "keep" ? [] : certificate.authority,
    ),
  );
  for (const { name, source, where } of spec.authorities.values()) {
    if (source.kind !== "signer") continue;
    const live = asking.has(name) || wantsLive(options) || !state.authorities.has(name);
    if (source.ca === undefined && !live) continue;
    const cas =
      source.ca === undefined
        ? (await connect(install, spec, options)).api(source.cluster).transport.ownCertificates().roots
        : readCertificates(readText(source.ca, MIB));
    if (!cas?.length)
      fail(
        "signer",
        `${source.ca ?? `The kubeconfig of ${source.cluster}`} holds no CA certificate.`,
        "Name the signer's CA file as signer.ca.",
        where(),
      );
    state = trusting(state, name, cas);
  }
  return state;
}
