# What certgen needs beside rbac.yaml where etcd or a server has one replica. It then sees whether etcd's pod can come
# back to its node, and binds a server's second pod beside the first if anti-affinity leaves no other node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: certgen-lone-servers }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list] }
  # To add up what the pods on a node have requested.
  - { apiGroups: [""], resources: [pods], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: certgen-lone-servers }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: certgen-lone-servers }
subjects: [{ kind: ServiceAccount, name: certgen, namespace: certgen }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: certgen-lone-servers, namespace: karmada-system }
rules:
  - { apiGroups: [""], resources: [pods/binding], verbs: [create] }
  # To give etcd's Service an endpoint that refuses connections while etcd is away, so that none is left waiting.
  # This right can point the namespace's Services at any address. Without it, a restart now and then takes 20 s more.
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [create, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: certgen-lone-servers, namespace: karmada-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: certgen-lone-servers }
subjects: [{ kind: ServiceAccount, name: certgen, namespace: certgen }]
