// The clusters whose certificate requests certgen works on, and as whom.
import { fail } from "../../errors.js";
import { Api } from "../../kube/api.js";
import { Clusters } from "../../kube/clusters.js";
import { proxyFor } from "../../kube/proxies.js";
import { Certificate } from "../../pki/certificate.js";
import type { Snapshot } from "../../plan/facts.js";
import type { ApprovalRule, SignerSpec } from "../../profile/spec.js";
import { Install } from "../install.js";
import { routeFromState } from "../own-route.js";

export interface RequestHandling {
  /** The command is about requests alone, so --cluster and a bare --context speak of their clusters. */
  readonly isAlone?: boolean;
  /** Whether it applies the approval rules too, or only signs what others have approved. */
  readonly approves: boolean;
  readonly dryRun?: boolean | undefined;
  /** Nobody asked it to sign, so it does only while a rotation waits for members to renew. */
  readonly onlyInRotation?: boolean;
}

export interface ConnectedSigner extends SignerSpec {
  readonly api: Api;
}

export interface Session extends Snapshot {
  readonly install: Install;
  readonly cluster: string;
  /** For reading requests, and for approving them. */
  readonly api: Api;
  readonly rules: readonly ApprovalRule[];
  /** By the signer's name. */
  readonly signers: ReadonlyMap<string, ConnectedSigner>;
  readonly dryRun: boolean;
  /** What it has signed, and has yet to put in the history. */
  readonly signed: { readonly authority: string; readonly certificate: Certificate }[];
}

/** The credential comes from state, so it is right after every renewal and at every stage of a rotation. */
function apiOfSigner({ spec, before }: Snapshot, clusters: Clusters, { cluster, identity, signer }: SignerSpec): Api {
  const kubeconfig = spec.certificates.get(identity ?? "")?.kubeconfig;
  if (identity === undefined || kubeconfig === undefined) return clusters.api(cluster);
  const route =
    (before && routeFromState(before, identity, kubeconfig)) ??
    fail(
      "state-missing",
      `State has no certificate for ${identity}, as which certgen signs for ${signer}.`,
      "Run certgen apply first, or pass --state.",
    );
  return clusters.apiAs(cluster, { ...route, cluster: { ...route.cluster, proxyUrl: proxyFor(kubeconfig.server) } });
}

export async function openSessions(
  install: Install,
  { approves, isAlone, onlyInRotation, dryRun = false }: RequestHandling,
): Promise<Session[]> {
  const snapshot = await install.read();
  const { spec, before } = snapshot;
  if (onlyInRotation && !spec.signers.some(({ authority }) => before?.authorities.get(authority)?.rotation)) return [];
  const rules = approves ? spec.approval : [];
  const names = [...new Set([...rules, ...spec.signers].map(({ cluster }) => cluster))].filter(
    (name) => !isAlone || install.includes(name),
  );
  if (names.length === 0)
    fail(
      "profile",
      `The profile has no ${approves ? "approval rules" : "signers"} for these clusters.`,
      approves
        ? "Add an approval section, or use karmada.yaml or nodes.yaml."
        : "With a Karmada profile, pass --set csrSigner=certgen.",
    );
  const [first, other] = names;
  const clusters = await install.clusters(spec, before, { about: isAlone && !other ? first : undefined });
  return names.map((cluster) => {
    const here = <T extends { cluster: string }>(all: readonly T[]): T[] =>
      all.filter((each) => each.cluster === cluster);
    const standIns = here(spec.signers).map((signer) => ({ ...signer, api: apiOfSigner(snapshot, clusters, signer) }));
    if (clusters.contextOf(cluster) !== undefined) install.log.note(`Working on ${clusters.describe(cluster)}.`);
    return {
      ...snapshot,
      install,
      cluster,
      api: (here(rules).length === 0 ? standIns[0]?.api : undefined) ?? clusters.api(cluster),
      rules: here(rules),
      signers: new Map(standIns.map((each) => [each.signer, each])),
      dryRun,
      signed: [],
    };
  });
}
