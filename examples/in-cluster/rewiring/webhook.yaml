# Only for rewiring by webhook: the host calls the watcher here.
apiVersion: v1
kind: Service
metadata: { name: certgen, namespace: certgen }
spec:
  selector: { app: certgen }
  # The webhook needs only state, so it also serves while a round fails.
  publishNotReadyAddresses: true
  ports: [{ name: webhook, port: 9443 }]
