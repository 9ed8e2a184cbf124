// The requests that a person takes to a company's CA.
import { join } from "node:path";
import { fail } from "../../errors.js";
import { makeFolder, replaceFile } from "../../files/write.js";
import { Install } from "../../pipeline/install.js";
import { requestStep } from "../../pipeline/rotation/steps.js";
import type { Settings } from "../../pipeline/settings.js";
import { takeStep } from "../../pipeline/steps.js";
import { isByHand, isRenewedByHand, openRequests, wantedSignatures } from "../../plan/trust/requests.js";
import { declaredAuthority, isNamedBy, type NewCa, parentOf, type Spec } from "../../profile/spec.js";
import { caOf, madeUriOf, NO_KEY, requestOf, type State, withRequests } from "../../state/state.js";
import { span } from "../../text/time.js";
import { quote, suggest } from "../../text/words.js";

export interface CaRequestFile {
  readonly name: string;
  readonly file: string;
  /** `renewal`: the present CA is to be signed again, with its key and subject. */
  readonly kind: "new" | "renewal";
  readonly cn: string;
  /** What to ask the signer for. */
  readonly validity: string;
  readonly pathLength: number;
  readonly csr: string;
}

function namedAuthorities({ command }: Settings, spec: Spec, state: State, given: string): string[] {
  const all = [...new Set([...spec.authorities.keys(), ...openRequests(spec, state).map(([name]) => name)])];
  const names = all.filter((name) => isNamedBy(given, name));
  if (names.length === 0) fail("usage", `The profile has no authority ${quote(given)}.`, suggest(given, all));
  for (const name of names) {
    const authority = declaredAuthority(spec, name);
    if (!isByHand(spec, name))
      fail(
        "usage",
        `The CA of ${name} is not signed by request.`,
        authority && parentOf(authority)
          ? `To have it signed again, pass --renew ca:${name} to generate or apply.`
          : 'Give it signedBy: "request:". With a Karmada profile: --set signedBy=request:',
      );
    if (!requestOf(state, name) && !(authority && isRenewedByHand(state, authority)))
      fail(
        "usage",
        `The present CA of ${name} was not signed by request, or its key is gone.`,
        `A rotation makes the request for a new one: ${command(["rotate-ca", name, "--stage", "trust"])}`,
      );
  }
  return names;
}

export async function requestCas(
  settings: Settings,
  folder: string,
  given: readonly string[],
): Promise<CaRequestFile[]> {
  const install = await Install.open(settings);
  const first = await install.read();
  const isUnasked = (name: string): boolean =>
    isByHand(first.spec, name) &&
    !(first.before && (first.before.authorities.has(name) || requestOf(first.before, name)));
  const plain = { files: {}, dryRun: false, timeout: undefined, signal: undefined };
  if ([...first.spec.authorities.keys()].some(isUnasked)) await takeStep(requestStep(install, plain, [], false));

  const { spec, before: state, now } = await install.readExisting();
  const names =
    given.length > 0
      ? given.flatMap((name) => namedAuthorities(settings, spec, state, name))
      : wantedSignatures(spec, state, now).flatMap(({ name, state: wanted }) => (wanted === "answered" ? [] : name));
  const requests: CaRequestFile[] = [];
  for (const name of new Set(names)) {
    const { cn, validity, pathLength } = declaredAuthority(spec, name)?.source as NewCa;
    const asked = { name, file: join(folder, `${name.replace("/", ".")}.csr`), validity: span(validity), pathLength };
    const { csr } = requestOf(state, name)?.made ?? {};
    requests.push(
      csr
        ? { ...asked, kind: "new", cn, csr }
        : { ...asked, kind: "renewal", ...(await renewalRequest(settings, state, name)) },
    );
  }
  if (requests.length > 0) makeFolder(folder, 0o755);
  for (const { file, csr } of requests) replaceFile(file, csr, 0o644);
  return requests;
}

async function renewalRequest(
  { keys }: Settings,
  state: State,
  name: string,
): Promise<Pick<CaRequestFile, "cn" | "csr">> {
  const { active = "" } = state.authorities.get(name) ?? {};
  const ca = caOf(state, active);
  const key = await keys.open(state.cas.get(active)?.key ?? NO_KEY, ca.publicKey, `the CA of ${name}`);
  return { cn: ca.cn, csr: await (await import("../../pki/request.js")).createCaRequest(ca, key) };
}

export interface CancelReport {
  readonly cancelled: readonly string[];
  /** The URIs of their keys in stores. certgen never deletes them. */
  readonly unneededKeys: readonly string[];
}

/** Forgets requests with their keys, so that no answer to them can be taken in. */
export async function cancelRequests(settings: Settings, given: string): Promise<CancelReport> {
  const install = await Install.open(settings);
  const { before } = await install.readExisting();
  const open = Object.entries(before.requests ?? {});
  const named = open.filter(([name]) => given === "all" || isNamedBy(given, name));
  if (named.length === 0)
    fail(
      "usage",
      `There is no request for ${quote(given)}.`,
      open.length > 0 ? suggest(given, ["all", ...open.map(([name]) => name)]) : "None is open.",
    );
  await install.update(({ before: state = before }) => ({
    ...withRequests(
      state,
      named.map(([name]) => [name, undefined]),
    ),
    revision: state.revision + 1,
  }));
  return {
    cancelled: named.map(([name]) => name),
    unneededKeys: named.flatMap(([, { made }]) => madeUriOf(made?.key ?? NO_KEY) ?? []),
  };
}
