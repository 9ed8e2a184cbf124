# All that `certgen apply --watch --restart --prune` needs on the host cluster. The namespace karmada-system must exist.
apiVersion: v1
kind: Namespace
metadata: { name: certgen }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: certgen, namespace: certgen }
---
# State has a namespace of its own: whoever reads Secrets there has every CA key.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: certgen, namespace: certgen }
rules:
  - { apiGroups: [""], resources: [secrets], verbs: [get, list, create, update, delete] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: certgen, namespace: certgen }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: certgen }
subjects: [{ kind: ServiceAccount, name: certgen, namespace: certgen }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: certgen, namespace: karmada-system }
rules:
  # delete is for --prune, and patch for --restart.
  - { apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, delete] }
  - { apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, patch] }
  # With these two, a pod that rereads its files is prompted and checked instead of restarted.
  - { apiGroups: [""], resources: [pods], verbs: [list, patch] }
  - { apiGroups: [""], resources: [pods/portforward], verbs: [get, create] }
  # With these three, a lone server's old pod serves until the new one does, and a lone etcd's clients only wait.
  # With the chart's anti-affinity and hostPath, that takes lone-servers.yaml too.
  - { apiGroups: [""], resources: [pods], verbs: [delete] }
  - { apiGroups: [""], resources: [services], verbs: [get, list, patch] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: certgen, namespace: karmada-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: certgen }
subjects: [{ kind: ServiceAccount, name: certgen, namespace: certgen }]
