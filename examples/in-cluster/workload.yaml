# First: certgen state move --to secret://certgen/state
apiVersion: apps/v1
kind: Deployment
# The label keeps this Deployment from ever waiting on its own webhook.
metadata: { name: certgen, namespace: certgen, labels: { certgen/exempt: "true" } }
spec:
  replicas: 2
  selector: { matchLabels: { app: certgen } }
  template:
    metadata: { labels: { app: certgen } }
    spec:
      serviceAccountName: certgen
      securityContext:
        { runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: certgen
          image: certgen # npm run package builds it. Push it to your registry, and name it here
          imagePullPolicy: IfNotPresent
          args:
            - apply
            - --state=secret://certgen/state # it says which bundled profile. For your own, mount it and add --profile
            - --cluster=karmada-host # leave it out for a migrated install, whose caBundles are then kept too
            - --watch
            - --restart
            - --listen=:9402
            # - --sign # with csrSigner=certgen. For keys in Vault, also set VAULT_ADDR and CERTGEN_VAULT_ROLE
            # - --webhook-listen=:9443 # for rewiring by webhook, with rewiring/webhook.yaml
          ports: [{ name: metrics, containerPort: 9402 }]
          livenessProbe: { httpGet: { path: /healthz, port: metrics } }
          readinessProbe: { httpGet: { path: /readyz, port: metrics } }
          resources: { requests: { cpu: 10m, memory: 128Mi } }
          securityContext:
            { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
