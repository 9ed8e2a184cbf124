apiVersion: v1
kind: Namespace
metadata: { name: policy }
---
apiVersion: v1
kind: Service
metadata: { name: policy, namespace: policy }
spec:
  selector: { app: policy }
  ports: [{ port: 443, targetPort: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: policy, namespace: policy }
spec:
  selector: { matchLabels: { app: policy } }
  template:
    metadata: { labels: { app: policy } }
    spec:
      containers:
        - name: webhook
          image: example.com/policy:1
          volumeMounts: [{ name: tls, mountPath: /etc/tls, readOnly: true }]
      volumes: [{ name: tls, secret: { secretName: policy-cert } }]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: policy
  annotations: { certgen/inject-ca: main }
webhooks:
  - name: policy.example.com
    clientConfig: { service: { name: policy, namespace: policy } }
    rules: [{ apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps] }]
    objectSelector: { matchLabels: { hook: policy } }
    admissionReviewVersions: [v1]
    sideEffects: None
