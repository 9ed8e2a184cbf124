
# Change these with --set NAME=VALUE. State remembers what you set.
vars:
  namespace: example
  extraSans: []

defaults:
  namespace: ${namespace}
  key: ecdsa-p256 # or ecdsa-p384, rsa-2048, rsa-3072, rsa-4096, ed25519
  validity: 365d

# A server accepts every client of the CA that it trusts, so give each group of callers its own.
authorities:
  main:
    cn: example-ca
    validity: 10y
  # corp:
  #   import: {cert: corp.crt, key: corp.key}

# Each component gets its own key, its own certificate and the Secret <component>-cert.
components:
  web:
    role: server # server, client or peer (both)
    authority: main
    cn: web
    sans:
      - web.${namespace}.svc
      - ${extraSans}
  worker:
    role: client
    authority: main
    cn: worker # to Kubernetes, the user
    o: [workers] # and its groups
