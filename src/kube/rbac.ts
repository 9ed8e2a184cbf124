// Roles and bindings, as plain data.
import { groupBy } from "../text/lists.js";
import { some } from "../text/words.js";
import { dig, digList, digText } from "../yaml/read.js";
import { keyOf, type KubeObject, type ObjectRef, refOf } from "./objects.js";

const RBAC = "rbac.authorization.k8s.io/v1";

export function clusterRoleRef(name: string): ObjectRef {
  return { apiVersion: RBAC, kind: "ClusterRole", name };
}

export const RBAC_KINDS = ["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"].map((kind) => ({
  apiVersion: RBAC,
  kind,
}));

/** The apiserver allows this group everything, before it looks at any binding. */
export const MASTERS = "system:masters";
export const EVERY_USER = "system:authenticated";

export function isBinding({ apiVersion, kind }: Pick<KubeObject, "apiVersion" | "kind">): boolean {
  return apiVersion === RBAC && (kind === "RoleBinding" || kind === "ClusterRoleBinding");
}

function subjectsOf(object: KubeObject, kind: "User" | "Group"): string[] {
  const subjects = isBinding(object) ? digList(object, "subjects") : [];
  return subjects.flatMap((subject) => (dig(subject, "kind") === kind ? (digText(subject, "name") ?? []) : []));
}

/** The users that a binding names. */
export function boundUsers(object: KubeObject): string[] {
  return subjectsOf(object, "User");
}

export interface Binding {
  readonly subject: string;
  readonly object: KubeObject;
  /** Undefined if its role is not among the objects. */
  readonly rules: readonly unknown[] | undefined;
}

/** The bindings among these objects, by what `index` makes of each user or group that they name. */
export function bindingsBy(
  objects: readonly KubeObject[],
  kind: "User" | "Group",
  index: (subject: string) => string = String,
): Map<string, Binding[]> {
  const byKey = new Map(objects.map((object) => [keyOf(refOf(object)), object]));
  const rulesOf = (binding: KubeObject): unknown[] | undefined => {
    const roleKind = digText(binding, "roleRef", "kind") ?? "";
    const namespace = roleKind === "Role" ? binding.metadata.namespace : undefined;
    const name = digText(binding, "roleRef", "name") ?? "";
    const role = byKey.get(keyOf({ apiVersion: RBAC, kind: roleKind, namespace, name }));
    return role && digList(role, "rules");
  };
  const all = objects.flatMap((object) =>
    subjectsOf(object, kind).map((subject) => ({ subject, object, rules: rulesOf(object) })),
  );
  return groupBy(all, ({ subject }) => index(subject));
}

/** A rule, or the outer limit of one. */
export interface Rule {
  readonly verbs: readonly string[];
  readonly apiGroups?: readonly string[];
  readonly resources?: readonly string[];
  readonly nonResourceURLs?: readonly string[];
}

/** What Kubernetes itself gives every user: system:basic-user, system:discovery and system:public-info-viewer. */
export const DEFAULT_RULES: readonly Rule[] = [
  {
    verbs: ["create"],
    apiGroups: ["authorization.k8s.io", "authentication.k8s.io"],
    resources: ["selfsubjectaccessreviews", "selfsubjectrulesreviews", "selfsubjectreviews"],
  },
  {
    verbs: ["get"],
    nonResourceURLs: [
      ...["/api", "/apis", "/openapi"].flatMap((path) => [path, `${path}/*`]),
      ...["/healthz", "/livez", "/readyz", "/version", "/version/"],
    ],
  },
];

/** The rules that allow something which none of `limits` does. */
export function rulesBeyond(rules: readonly unknown[], limits: readonly Rule[]): unknown[] {
  const fields = ["verbs", "apiGroups", "resources", "nonResourceURLs"] as const;
  const isWithin = (rule: unknown, limit: Rule): boolean =>
    fields.every((field) => digList(rule, field).every((item) => limit[field]?.some((each) => each === item)));
  return rules.filter((rule) => !limits.some((limit) => isWithin(rule, limit)));
}

/** Continues "it may …". */
export function describeRule(rule: unknown): string {
  const listed = (field: string): string[] => digList(rule, field).filter((item) => typeof item === "string");
  return `${some(listed("verbs"), 4)} ${some([...listed("resources"), ...listed("nonResourceURLs")], 4)}`;
}
