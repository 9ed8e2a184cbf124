// Trying credentials on a real apiserver, with nothing of certgen's in between.
import { X509Certificate } from "node:crypto";

export const serialOf = ({ cert }) => new X509Certificate(cert).serialNumber.toLowerCase();

const REQUESTS = [
  "/apis/cluster.karmada.io/v1alpha1/clusters",
  "/api/v1/secrets",
  "/api/v1/namespaces/karmada-cluster/secrets",
  "/api/v1/namespaces/default/configmaps",
];

/** The requests that the server answers for this credential. */
export async function opened(plane, { cert, key }) {
  const replies = await Promise.all(REQUESTS.map((path) => plane.api(`${path}?limit=1`, { cert, key })));
  const odd = replies.find(({ status }) => ![200, 401, 403].includes(status));
  if (odd) throw new Error(`The apiserver answered ${odd.status}: ${JSON.stringify(odd.body)}`);
  return REQUESTS.filter((_, index) => replies[index].status === 200);
}

const RBAC = "rbac.authorization.k8s.io";

/** A role and a binding of someone else's, by which a group may list Secrets. */
export function groupReaders(name, group, namespace) {
  const kind = namespace ? "Role" : "ClusterRole";
  const head = { apiVersion: `${RBAC}/v1`, metadata: { name, ...(namespace && { namespace }) } };
  return [
    { ...head, kind, rules: [{ apiGroups: [""], resources: ["secrets"], verbs: ["list"] }] },
    {
      ...head,
      kind: `${kind}Binding`,
      roleRef: { apiGroup: RBAC, kind, name },
      subjects: [{ apiGroup: RBAC, kind: "Group", name: group }],
    },
  ];
}
