// The users as state has them. Neither command needs a cluster.
import { fail } from "../../errors.js";
import { Install } from "../../pipeline/install.js";
import type { Settings } from "../../pipeline/settings.js";
import { hostOf, namesHost } from "../../pki/names.js";
import { asSeenByUsers, stageOf } from "../../plan/rotation/stages.js";
import { type UserStatus, userStatus, userStatuses } from "../../plan/users/status.js";
import { HTTPS_URL } from "../../profile/fields.js";
import { type KubeconfigSpec, type Spec, userId } from "../../profile/spec.js";
import { kubeconfigText } from "../../render/kubeconfig.js";
import { dialledBundle, leafOf } from "../../render/material.js";
import { quote, suggest } from "../../text/words.js";
import { apiRuleOf } from "../../workloads/analysis/programs.js";

export interface UserKubeconfig extends UserStatus {
  /** It holds the user's key, unless the user does. */
  readonly kubeconfig: string;
}

export async function listUsers(settings: Settings): Promise<UserStatus[]> {
  const { spec, before, now } = await (await Install.open(settings)).readExisting();
  return userStatuses(spec, before, now);
}

function dialled({ log }: Settings, spec: Spec, given: string | undefined): KubeconfigSpec {
  const { kubeconfig, authority = "" } = spec.users;
  const server =
    given ??
    kubeconfig?.server ??
    fail(
      "usage",
      "The profile does not say what people dial.",
      "Pass --server https://HOST:PORT, or add users: {server: URL}.",
    );
  if (HTTPS_URL.parse(server) === undefined)
    fail("usage", `${quote(server)} is not ${HTTPS_URL.what}.`, HTTPS_URL.remedy(server), "--server");
  const host = hostOf(server);
  const served = spec.certificates.get(apiRuleOf(spec)?.endpoint?.component ?? "");
  if (served && !namesHost(served.sans, host))
    fail(
      "usage",
      `The certificate of ${served.id} does not name ${host}, so the kubeconfig would fail.`,
      "See docs/how-to/add-a-name.md.",
      "--server",
    );
  if (given === undefined && /\.svc(\.|$)/.test(host))
    log.warn(
      `It dials ${host}, which resolves only inside the cluster. Pass --server, or see docs/how-to/add-a-name.md.`,
    );
  return { context: spec.name, trust: authority, ...kubeconfig, server };
}

export async function userKubeconfig(
  settings: Settings,
  name: string,
  server: string | undefined,
): Promise<UserKubeconfig> {
  const { command, log } = settings;
  const { spec, before, now } = await (await Install.open(settings)).readExisting();
  const { listed, authority = "" } = spec.users;
  const add = command(["user", "add", name], { bare: true });
  const user =
    listed.get(name) ??
    fail(
      "usage",
      `There is no user ${quote(name)}.`,
      listed.size > 0 ? suggest(name, listed.keys()) : `Add one: ${add} --role ROLE`,
    );
  const status = userStatus(before, user, now);
  if (status.state !== "active")
    fail("usage", `The certificate of ${name} is ${status.state}.`, `For a new one: ${add}`);
  const dials = dialled(settings, spec, server);
  if (["trust", "revert"].includes(stageOf(asSeenByUsers(before), authority)))
    log.warn(
      `${authority} is being rotated, and this kubeconfig stops before that ends. --wait-for-users gives one that lasts.`,
    );
  const material = { ...leafOf(before, userId(name)), ca: dialledBundle(before, dials) };
  const keyFile = material.key === undefined ? "user.key" : undefined;
  if (keyFile) log.note(`${name} holds the key. The kubeconfig looks for it in its own folder, as ${keyFile}.`);
  return { ...status, kubeconfig: kubeconfigText(dials, material, false, keyFile) };
}
