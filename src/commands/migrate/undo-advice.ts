// What an undo gives up, which is said first, and what it leaves to the user.
import type { ClusterView } from "../../inventory/inventory.js";
import type { Install } from "../../pipeline/install.js";
import { migrationOf } from "../../pipeline/migration/find.js";
import type { Snapshot } from "../../plan/facts.js";
import { isLeftAlone } from "../../plan/secrets/installer-secrets.js";
import { originalCertificates, reusedCertificates } from "../../plan/undo/state.js";
import { readCertificate } from "../../pki/certificate.js";
import { namesHost } from "../../pki/names.js";
import { keptSecretsOf, type Spec } from "../../profile/spec.js";
import { caOf, hasKey, type State } from "../../state/state.js";
import { day } from "../../text/time.js";
import { some } from "../../text/words.js";
import { apiRuleOf } from "../../workloads/analysis/programs.js";
import { secretInDefaultNamespace } from "../../workloads/rewiring/shared-secret-users.js";

function importedKeyWarnings(spec: Spec, state: State): string[] {
  return (migrationOf(spec).installer.layout?.secrets ?? []).flatMap(({ name, data }) =>
    [...data.values()].flatMap((value) => {
      const held = value.kind === "key" ? state.authorities.get(value.authority) : undefined;
      return held?.kind === "import" && hasKey(state, held.active)
        ? `THE KEY OF YOUR IMPORTED CA ${caOf(state, held.active).label} goes into the Secret ${name}. To prevent that, first rotate to a CA of certgen's own.`
        : [];
    }),
  );
}

export function undoWarnings({ spec }: Snapshot, state: State, isRebuilt: boolean): string[] {
  const originals = originalCertificates(state);
  const given = isRebuilt ? [...reusedCertificates(spec, state).values()] : originals;
  const shared = [...(migrationOf(spec).installer.layout?.sharesCa ?? [])].filter(([name]) =>
    state.authorities.has(name),
  );
  const served = spec.certificates.get(apiRuleOf(spec)?.endpoint?.component ?? "")?.sans ?? [];
  const lost = served.filter(({ value }) => !isRebuilt && !originals.some(({ sans }) => namesHost(sans, value)));
  return [
    "After an undo, the components share an administrator's key again, and most pods can read the CA's key.",
    ...(isRebuilt ? importedKeyWarnings(spec, state) : []),
    ...shared.map(
      ([name, other]) =>
        `Under this installer ${name} trusts the CA of ${other}, so EVERY CLIENT'S KEY OPENS ${name}, an agent's and a revoked one too.`,
    ),
    ...(given.length > 0
      ? [
          `Nothing renews the installer's certificates. The first ends on ${day(Math.min(...given.map(({ notAfter }) => notAfter)))}.`,
        ]
      : []),
    ...(lost.length > 0 ? [`The installer's certificates do not name ${some(lost.map(({ value }) => value))}.`] : []),
  ];
}

export function afterUndo({ spec, before }: Snapshot, { store }: Install, view: ClusterView | undefined): string[] {
  const { installer } = migrationOf(spec);
  const { by, managedBy, shared } = spec.rewiring;
  const agents = [...spec.certificates.values()].flatMap(({ id, member }) => {
    const certificate = member === undefined ? undefined : readCertificate(before?.certificates.get(id)?.cert ?? "");
    return member && certificate ? `${member} (${day(certificate.notAfter)})` : [];
  });
  const all = [...spec.certificates.values()];
  const users = all.flatMap(({ user }) => user?.name ?? []);
  const unbound = all.flatMap(({ id, o }) => (o.length === 0 && keptSecretsOf(spec, id).length > 0 ? id : []));
  const [written] = shared.filter((name) => {
    const secret = view && secretInDefaultNamespace(spec, view, name);
    return secret && isLeftAlone(spec, secret);
  });
  const mayRender = by === "renderer" || (by === "undoing" && installer.ways.includes("renderer"));
  return [
    "Stop any certgen apply --watch on this state. It refuses to write from now on, and one from an earlier release fails.",
    "People's kubeconfigs and all tokens go on working, since the CA that signs them and the token key stay. So do the certificates that certgen gave the components.",
    ...(unbound.length > 0
      ? [
          `The kubeconfig of ${some(unbound)} is the exception: its binding is gone. Fetch the installer's from its Secret again.`,
        ]
      : []),
    ...(users.length > 0
      ? [
          `These users keep their rights, and certgen can no longer revoke them: ${some(users)}. To lock one out, delete the bindings certgen:user:NAME.`,
        ]
      : []),
    ...(agents.length > 0
      ? [`These agents keep their Secret and their rights, and nothing renews their certificates: ${some(agents)}.`]
      : []),
    ...(Object.values(before?.agents ?? {}).some(({ exposed }) => exposed)
      ? [
          'On a member that certgen could not reach, a policy may guard that Secret. See "Upgrade an agent" in docs/reference/agents.md.',
        ]
      : []),
    ...(mayRender
      ? [
          "Upgrade without the post-renderer from now on, and do not roll back to a revision that had it: its Secrets are gone.",
        ]
      : []),
    ...(written && installer.leaves?.undoAdvice ? [`${written}: ${installer.leaves.undoAdvice}`] : []),
    ...(managedBy === "argocd" && spec.rewiring.skipJobs.length > 0
      ? [
          `Argo CD's next full sync runs the Job ${some(spec.rewiring.skipJobs)} again, if the chart has it, and that makes new CAs.`,
        ]
      : []),
    `${store.place} still holds keys that work. Guard it for a later certgen migrate, or destroy it. Destroy its backups from before the undo.`,
  ];
}
