// Certificates that a cluster's signer issues. The key is stored before the request is made, so a killed run resumes it.
import { fail } from "../errors.js";
import { readCertificates } from "../pki/certificate.js";
import { digest } from "../pki/digest.js";
import { generateKey, keyId, privatePem, readPrivateKey } from "../pki/keys.js";
import type { Step } from "../plan/material.js";
import type { CertificateSpec } from "../profile/spec.js";
import { caOf, type State, type StoredCertificate } from "../state/state.js";
import { some } from "../text/words.js";
import { verified } from "./certificates.js";

/** What became of one request. `request` is its name. */
export type Answer = { readonly request: string } & (
  | { readonly kind: "issued"; readonly pem: string }
  /** The request is over, and the next run makes a new one. */
  | { readonly kind: "refused"; readonly message: string; readonly remedy: string }
  /** It may yet be answered. `overdue`: it should have been. */
  | { readonly kind: "waiting"; readonly overdue: boolean; readonly message: string; readonly remedy: string }
);

const askedFor = ({ authority, role, cn, o, sans, key, validity, requester }: CertificateSpec): string =>
  digest([authority, role, cn, o, sans, key, validity, requester]);

async function newRequest(install: string, wanted: CertificateSpec): Promise<StoredCertificate["pending"]> {
  const { privateKey } = await generateKey(wanted.key);
  const request = `certgen-${install}-${wanted.id}`
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 200);
  return {
    key: privatePem(privateKey),
    request: `${request}-${keyId(privateKey).slice(0, 16)}`,
    asked: askedFor(wanted),
  };
}

/** The server stores whatever a signer puts in a request's status, even a certificate for another key. */
export function acceptAnswer(state: State, wanted: CertificateSpec, pem: string, now: number): StoredCertificate {
  const chain = readCertificates(pem) ?? [];
  const key = readPrivateKey(state.certificates.get(wanted.id)?.pending?.key ?? "");
  const trusted = (state.authorities.get(wanted.authority)?.trusted ?? []).map((id) => caOf(state, id));
  if (chain[0] === undefined || key === undefined)
    fail("verification", `The signer's answer for ${wanted.id} is no certificate.`, "It was not stored.");
  const issuer = trusted.find((ca) => chain[0]?.isSignedBy(ca));
  if (issuer === undefined) {
    const message = `The certificate for ${wanted.id} is not signed by ${some(trusted.map(({ label }) => label))}.`;
    fail(
      "verification",
      message,
      "It was not stored. If the signer has a CA of its own, name that CA's file as signer.ca.",
    );
  }
  return verified(
    wanted,
    chain.map((link) => link.pem).join(""),
    key,
    issuer,
    now,
    trusted.map(({ fingerprint }) => fingerprint).join(),
  );
}

/** Stores the answers that have come, and gives each certificate that still needs one a key and a request's name. */
export async function prepareRequests(
  state: State,
  steps: readonly Step[],
  answers: ReadonlyMap<string, Answer>,
  now: number,
): Promise<{ state: State; steps: Step[] }> {
  const changes = new Map<string, StoredCertificate>();
  const next = await Promise.all(
    steps.map(async (step): Promise<Step> => {
      const { certificate: wanted } = step;
      if (!wanted.byRequest || step.action === "keep") return step;
      const { pending, ...held } = state.certificates.get(wanted.id) ?? {};
      const current = pending?.asked === askedFor(wanted);
      const answer =
        current && answers.get(wanted.id)?.request === pending.request ? answers.get(wanted.id) : undefined;
      if (answer?.kind === "issued") {
        changes.set(wanted.id, acceptAnswer(state, wanted, answer.pem, now));
        return step;
      }
      if (answer?.kind === "refused") changes.set(wanted.id, held);
      else if (!current) changes.set(wanted.id, { ...held, pending: await newRequest(state.name, wanted) });
      const said = answer ? [{ code: "requested", message: `${answer.message} ${answer.remedy}` } as const] : [];
      return {
        ...step,
        action: answer?.kind === "refused" ? "blocked" : "pending",
        reasons: [...step.reasons, ...said],
      };
    }),
  );
  return {
    state: changes.size > 0 ? { ...state, certificates: new Map([...state.certificates, ...changes]) } : state,
    steps: next,
  };
}
