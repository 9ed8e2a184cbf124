// Waiting for a cluster's signer happens between two runs of the pipeline, so that no lock is held meanwhile.
import pMap from "p-map";
import { CertgenError, fail } from "../errors.js";
import { acceptAnswer, type Answer } from "../issuance/pending.js";
import { ask } from "../issuers/cluster-signer.js";
import type { ClusterOptions } from "../kube/options.js";
import type { Install } from "../pipeline/install.js";
import { connect } from "../pipeline/sources.js";
import { makeReport, type Report, type Verdict } from "../report/report.js";
import { MINUTE } from "../text/time.js";
import type { Advance } from "./advance.js";

export interface RequestOptions extends ClusterOptions {
  readonly timeout?: number | undefined;
  /** Wait no longer than this in one round, whatever the timeout. */
  readonly roundWait?: number | undefined;
  /** Ask no signer in this round. */
  readonly holdRequests?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

async function collectAnswers(
  install: Install,
  { spec, state, steps }: Advance,
  options: RequestOptions,
): Promise<Map<string, Answer>> {
  const clusters = install.role ? undefined : await connect(install, spec, options);
  const answers = new Map<string, Answer>();
  const one = async ({ certificate: wanted }: (typeof steps)[number]): Promise<void> => {
    const [source, pending] = [
      spec.authorities.get(wanted.authority)?.source,
      state.certificates.get(wanted.id)?.pending,
    ];
    const api = source?.kind === "signer" ? (install.role?.signer() ?? clusters?.api(source.cluster)) : undefined;
    if (source?.kind !== "signer" || pending === undefined || api === undefined) return;
    const timeout = options.timeout ?? source.timeout ?? 2 * MINUTE;
    install.log.note(`Asking ${source.name} for ${wanted.id}, as ${pending.request}.`);
    let answer = await ask(api, source, wanted, pending, {
      timeout,
      wait: Math.min(timeout, options.roundWait ?? Infinity),
      signal: options.signal,
    });
    try {
      if (answer.kind === "issued") acceptAnswer(state, wanted, answer.pem, Date.now());
    } catch (error) {
      if (!(error instanceof CertgenError)) throw error;
      answer = { request: answer.request, kind: "refused", message: error.message, remedy: error.remedy };
    }
    answers.set(wanted.id, answer);
  };
  await pMap(
    steps.filter(({ action }) => action === "pending"),
    one,
    { concurrency: 64 },
  );
  return answers;
}

/** What the first run did, unless the second has something to add. */
export function laterOf<T extends Verdict>(first: readonly T[], second: readonly T[], key: (item: T) => string): T[] {
  const earlier = new Map(first.map((item) => [key(item), item]));
  const merged = second.map((item) => {
    const before = earlier.get(key(item));
    earlier.delete(key(item));
    return item.action === "keep" && before && before.action !== "pending" ? before : item;
  });
  return [...merged, ...earlier.values()];
}

function mergeReports(first: Report, second: Report): Report {
  const key = (item: { cluster: string; namespace?: string | undefined; name: string; kind?: string }): string =>
    [item.cluster, item.kind, item.namespace, item.name].join("/");
  const restarts = [
    ...new Map([...first.restarts, ...second.restarts].map((restart) => [key(restart), restart])).values(),
  ];
  return makeReport({
    secrets: laterOf(first.secrets, second.secrets, key),
    objects: laterOf(first.objects, second.objects, key),
    clusters: second.clusters,
    restarts,
  });
}

/** Asks for what `first` left pending, and runs the pipeline again with the answers. A refusal is stored, then thrown. */
export async function finishRequests<T extends { run: Advance; report: Report }>(
  install: Install,
  first: T,
  options: RequestOptions,
  again: (answers: ReadonlyMap<string, Answer>) => Promise<T>,
): Promise<T> {
  const answers = await collectAnswers(install, first.run, options);
  const second = await again(answers);
  const faults = [...answers.values()].flatMap((answer) =>
    answer.kind === "refused" || (answer.kind === "waiting" && answer.overdue) ? answer : [],
  );
  for (const { message, remedy } of faults.slice(1)) install.log.warn(`${message} ${remedy}`);
  if (faults[0]) fail("signer", faults[0].message, faults[0].remedy);
  return { ...second, report: { ...second.report, ...mergeReports(first.report, second.report) } };
}
