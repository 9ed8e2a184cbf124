# First: certgen state move --profile karmada.yaml --to secret://certgen/state
apiVersion: apps/v1
kind: Deployment
metadata: { name: certgen, namespace: certgen }
spec:
  replicas: 2
  selector: { matchLabels: { app: certgen } }
  template:
    metadata: { labels: { app: certgen } }
    spec:
      serviceAccountName: certgen
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: certgen
          image: certgen # built from the Containerfile
          args:
            - apply
            - --profile=karmada.yaml
            - --state=secret://certgen/state
            - --cluster=karmada-host
            - --watch
            - --restart
            - --listen=:9402
          ports: [{ name: metrics, containerPort: 9402 }]
          livenessProbe: { httpGet: { path: /healthz, port: metrics } }
          readinessProbe: { httpGet: { path: /readyz, port: metrics } }
          resources: { requests: { cpu: 10m, memory: 128Mi } }
          securityContext:
            { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
