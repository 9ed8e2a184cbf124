// What a run of generate did, in the terms that diff and apply use.
import { join } from "node:path";
import { CertgenError } from "../errors.js";
import { keyOf, type KubeObject, objectsIn, parseData, refOf } from "../kube/objects.js";
import { expectedFromState } from "../plan/expected.js";
import type { OutputSpec } from "../profile/spec.js";
import { expiryOfCertificate } from "../render/material.js";
import type { Rendered } from "../render/outputs.js";
import { CREATE, KEEP, makeReport, type ObjectPlan, ORPHAN, type SecretPlan, type Verdict } from "../report/report.js";
import type { OutDirPlan } from "../sinks/out-dir.js";
import { caOf } from "../state/state.js";
import { timestamp } from "../text/time.js";
import type { Advance } from "./advance.js";
import type { GenerateReport } from "./types.js";

const EDITED: Verdict = {
  action: "update",
  reasons: [{ code: "content", message: "the file is not what the profile gives" }],
};

function objectsOfFile(text: string): KubeObject[] {
  try {
    return parseData(text, "").flatMap((document) => objectsIn(document, "") ?? []);
  } catch (error) {
    if (error instanceof CertgenError) return [];
    throw error;
  }
}

/** Why a Secret's file is being replaced, by the comparison that diff uses. */
async function explainFile(run: Advance, output: OutputSpec, text: string): Promise<Verdict> {
  const [observed] = objectsOfFile(text);
  if (observed === undefined)
    return { action: "update", reasons: [{ code: "unreadable", message: "the file could not be read" }] };
  const [{ readContents, shapesOf }, { compareContents, compareMetadata }] = await Promise.all([
    import("../plan/contents.js"),
    import("../plan/secret.js"),
  ]);
  const [shape = observed] = shapesOf(output);
  const judged = compareContents(output.holds, readContents(shape, observed), expectedFromState(run.state), run.now);
  const reasons = [...judged.certificate, ...judged.other, ...compareMetadata(shape, observed)];
  return reasons.length > 0 ? { action: "update", reasons } : EDITED;
}

export function waitingVerdict(step: Verdict | undefined): Verdict {
  return (
    (step && { action: step.action, reasons: step.reasons }) ?? {
      action: "blocked",
      reasons: [
        {
          code: "missing-key",
          message:
            "state lacks what belongs here: for a mirror, pass --context or --against its source; for a CA's key, import it or run rotate-ca",
        },
      ],
    }
  );
}

/** `listObjects` is off when nobody reads the list: a fleet's unchanged RBAC then need not be rendered. */
export async function reportOf(
  run: Advance,
  outDir: string | undefined,
  plan: OutDirPlan,
  only: (cluster: string) => boolean,
  listObjects: boolean,
): Promise<GenerateReport> {
  const { state, spec, before } = run;
  const steps = new Map(run.steps.map((step) => [step.certificate.id, step]));
  const secrets: SecretPlan[] = [];
  const objects: ObjectPlan[] = [];
  const until = (id: string): string | undefined => {
    const notAfter = expiryOfCertificate(state, id);
    return notAfter === undefined ? undefined : timestamp(notAfter);
  };
  const stepOf = ({ holds }: OutputSpec): Verdict | undefined =>
    holds.kind === "certificate" ? steps.get(holds.certificate.id) : undefined;
  const addSecret = ({ cluster, namespace, name, path, holds }: OutputSpec, { action, reasons }: Verdict): void => {
    const notAfter = holds.kind === "certificate" ? until(holds.certificate.id) : undefined;
    secrets.push({ cluster, namespace, name, action, reasons, notAfter, file: outDir && join(outDir, path) });
  };

  const inState = ({ output, revision }: Rendered): Verdict => {
    if (outDir !== undefined || before?.outputs.get(output.path)?.[2] === revision) return KEEP;
    return before?.outputs.has(output.path)
      ? { action: "update", reasons: [{ code: "content", message: "its content changes" }] }
      : CREATE;
  };

  for (const item of run.rendering.rendered.filter(({ output }) => only(output.cluster))) {
    const { output } = item;
    const [differs, old] = [plan.differing.has(item), plan.differing.get(item)];
    if (output.kind === "secret") {
      const step = stepOf(output);
      if (differs && old === undefined && step?.action !== "blocked" && step?.action !== "pending")
        addSecret(output, CREATE);
      else if (step && step.action !== "keep") addSecret(output, step);
      else addSecret(output, old === undefined ? inState(item) : await explainFile(run, output, old));
    } else if (differs || listObjects) {
      const held = new Map(objectsOfFile(old ?? "").map((object) => [keyOf(refOf(object)), object]));
      for (const ref of (await item.objects()).map(refOf)) {
        objects.push({
          cluster: output.cluster,
          ...ref,
          ...(!differs ? inState(item) : held.delete(keyOf(ref)) ? EDITED : CREATE),
        });
      }
      for (const object of held.values()) objects.push({ cluster: output.cluster, ...refOf(object), ...ORPHAN });
    }
  }
  for (const output of run.rendering.waiting)
    if (output.kind === "secret" && only(output.cluster)) addSecret(output, waitingVerdict(stepOf(output)));
  for (const [path, text] of plan.orphans) {
    const cluster = path.slice(0, path.indexOf("/"));
    for (const ref of objectsOfFile(text).map(refOf)) {
      if (ref.kind === "Secret")
        secrets.push({
          cluster,
          namespace: ref.namespace ?? "",
          name: ref.name,
          ...ORPHAN,
          file: outDir && join(outDir, path),
        });
      else objects.push({ cluster, ...ref, ...ORPHAN });
    }
  }

  const inSecrets = new Set(spec.outputs.map(({ holds }) => holds.kind === "certificate" && holds.certificate.id));
  return {
    ...makeReport({
      secrets,
      objects,
      clusters: spec.clusters.map((name) => ({ name, status: only(name) ? "ok" : "skipped" })),
      restarts: [],
    }),
    certificates: run.steps.map(({ certificate: { id }, action, reasons }) => ({
      id,
      action,
      reasons,
      secret: inSecrets.has(id),
      notAfter: until(id),
    })),
    authorities: [...state.authorities]
      .filter(([name]) => spec.authorities.has(name))
      .map(([name, { signer }]) => ({
        name,
        action: before?.authorities.has(name) ? "keep" : "create",
        fingerprint: signer,
        notAfter: timestamp(caOf(state, signer).notAfter),
      })),
    revision: state.revision,
  };
}
