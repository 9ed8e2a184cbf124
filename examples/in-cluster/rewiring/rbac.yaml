# What the watcher needs beside ../rbac.yaml for an install that certgen migrate has moved.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: certgen-rewiring }
rules:
  # To write these is to rewrite any workload of the host, so the watcher only reads them. certgen migrate repairs them.
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - mutatingwebhookconfigurations
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: certgen-rewiring }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: certgen-rewiring }
subjects: [{ kind: ServiceAccount, name: certgen, namespace: certgen }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: certgen-rewiring, namespace: karmada-system }
rules:
  - { apiGroups: [apps], resources: [deployments], verbs: [watch] }
  - { apiGroups: [batch], resources: [cronjobs], verbs: [list] }
  # Under Helm, these hold the caBundles that the chart's Job writes. Their names start with the release's.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [karmada-static-resources, karmada-crds-patches]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: certgen-rewiring, namespace: karmada-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: certgen-rewiring }
subjects: [{ kind: ServiceAccount, name: certgen, namespace: certgen }]
