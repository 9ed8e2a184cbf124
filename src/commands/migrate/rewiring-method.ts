// Which way of rewiring the host and the installer allow, and seeing that it holds.
import { fail } from "../../errors.js";
import type { Api } from "../../kube/api.js";
import { ApiError, undefinedOn } from "../../kube/errors.js";
import { type KubeObject, refOf } from "../../kube/objects.js";
import { type Findings, migrationOf } from "../../pipeline/migration/find.js";
import type { Gate } from "../../pipeline/steps.js";
import { isGivenBack, isRewiringMethod, POLICY_VERSIONS, type RewiringMethod, type Spec } from "../../profile/spec.js";
import type { Vars } from "../../profile/vars.js";
import { MINUTE } from "../../text/time.js";
import { podSpecOf } from "../../workloads/analysis/mounts.js";
import { apiRuleOf } from "../../workloads/analysis/programs.js";
import { serviceAt } from "../../workloads/rewiring/admission.js";
import { ADMISSION, GUARD_MESSAGE } from "../../workloads/rewiring/admission-policy.js";
import { sharedSecretsOf } from "../../workloads/rewiring/rewire.js";
import { digList } from "../../yaml/read.js";

const TIMEOUT = 2 * MINUTE;

async function hasWebhookService(api: Api, url: string): Promise<boolean> {
  const service = serviceAt(url);
  return (
    service !== undefined &&
    (await api.get({ apiVersion: "v1", kind: "Service", ...service }).catch(undefinedOn(403))) !== undefined
  );
}

/** `given` are the vars that the user or the state sets. */
export async function chooseRewiringMethod(
  api: Api,
  spec: Spec,
  given: Vars,
): Promise<Findings & { way: RewiringMethod }> {
  const { installer, vars } = migrationOf(spec);
  const serves = (version: string, kind: string): Promise<boolean> =>
    api.serves({ apiVersion: `${ADMISSION}/${version}`, kind });
  const served = await Promise.all(POLICY_VERSIONS.map((version) => serves(version, "MutatingAdmissionPolicy")));
  const [policyVersion, { by, webhook, managedBy }] = [
    POLICY_VERSIONS.find((_, index) => served[index]),
    spec.rewiring,
  ];
  const asked = isRewiringMethod(by) ? by : undefined;
  if (asked && !installer.ways.includes(asked))
    fail(
      "usage",
      `Rewiring by ${asked} does not last under ${installer.name}.`,
      `Set ${vars.way ?? "rewiring.by"} to ${installer.ways.join(" or ")}.`,
    );
  const isPossible: Record<RewiringMethod, boolean> = {
    policy: policyVersion !== undefined,
    webhook:
      webhook !== undefined &&
      (asked === "webhook" || given.has(vars.webhookUrl ?? "") || (await hasWebhookService(api, webhook.url))),
    // A GitOps controller runs no post-renderer, and takes a patch of ours back.
    renderer: asked !== undefined || !managedBy,
    patch: asked !== undefined || !managedBy,
    kustomize: asked !== undefined || managedBy !== undefined,
  };
  const way = (asked ? [asked] : installer.ways).find((each) => isPossible[each]);
  if (way === undefined) {
    const others = installer.ways.filter((each) => each !== "policy");
    const remedies = [
      "Kubernetes 1.36 has it. In 1.34 and 1.35, switch on the feature gate of that name and admissionregistration.k8s.io/v1beta1.",
      ...others.map((other) =>
        other === "webhook"
          ? `Or have certgen apply --watch serve a webhook: see "By webhook" in docs/reference/migrate.md. It is looked for at ${webhook?.url ?? "no address"}.`
          : `Or pass --set ${vars.way ?? "rewireBy"}=${other}.`,
      ),
    ];
    fail(
      "cluster",
      `The host has no MutatingAdmissionPolicy, so ${managedBy ?? installer.name} would undo the rewiring. Nothing was written.`,
      remedies.join("\n"),
    );
  }
  const hasGuard = await serves("v1", "ValidatingAdmissionPolicy");
  return { way, policyVersion, guard: given.has(vars.guard ?? "") && hasGuard ? undefined : String(hasGuard) };
}

/** The API's workload with a shared Secret put back, as the installer would write it. With none yet, a likeness of it. */
async function writeShared(api: Api, spec: Spec, anchor: KubeObject | undefined): Promise<KubeObject> {
  const volume = { name: "certgen-check", secret: { secretName: spec.rewiring.secrets[0] } };
  const stored = anchor && (await api.get(refOf(anchor)));
  if (stored && !spec.rewiring.except.includes(stored.metadata.name)) {
    digList(podSpecOf(stored), "volumes").push(volume);
    return api.serverSideDryRun("update", stored);
  }
  const [name, labels] = [volume.name, { app: volume.name }];
  const containers = [{ name, image: name, command: [apiRuleOf(spec)?.program] }];
  return api.serverSideDryRun("create", {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name, namespace: spec.defaultNamespace },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers, volumes: [volume] } },
    },
  });
}

/** It opens once a write of a shared Secret is rewired, or refused where nothing in the host rewires. In an undo, once it passes. */
export function admissionGate(
  api: Api,
  spec: Spec,
  anchor: KubeObject | undefined,
  timeout = TIMEOUT,
): Gate<KubeObject | ApiError> {
  const { by = "", webhook } = spec.rewiring;
  const whyNot = (answer: KubeObject | ApiError): string[] => {
    const isGuardAlone = by === "renderer" || by === "kustomize";
    if (answer instanceof ApiError)
      return isGuardAlone && answer.message.includes(GUARD_MESSAGE) ? [] : [answer.message];
    const isUnchanged = sharedSecretsOf(spec, answer).length > 0;
    if (isUnchanged === isGivenBack(spec)) return [];
    return [`A dry run of a write with a shared Secret ${isUnchanged ? "went through unchanged" : "was rewired"}.`];
  };
  return {
    timeout,
    read: () =>
      writeShared(api, spec, anchor).catch((error: unknown) => {
        if (error instanceof ApiError) return error;
        throw error;
      }),
    judge: (answer) => ({ unmet: whyNot(answer), warnings: [] }),
    fault: ([why = ""]) => ({
      code: "cluster",
      message: isGivenBack(spec)
        ? `The host still keeps the workloads off the installer's Secrets, so none was moved back. ${why}`
        : `The rewiring by ${by} has not taken effect, so the installer's Secrets stay whole. ${why}`,
      remedy:
        by === "webhook"
          ? `Start certgen apply --watch --webhook-listen on this state, where the host reaches it at ${webhook?.url ?? ""}. Until then the installer's writes are refused. Then run this again.`
          : "Look at the host's admission policies, and run this again.",
    }),
  };
}
