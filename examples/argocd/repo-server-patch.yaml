# Adds the plugin's sidecar to Argo CD's repo server:
#   kubectl -n argocd create configmap certgen-plugin --from-file=examples/argocd/plugin.yaml
#   kubectl -n argocd create secret generic certgen-identity --from-file=age.key
#   kubectl -n argocd patch deployment argocd-repo-server --patch-file examples/argocd/repo-server-patch.yaml
spec:
  template:
    spec:
      initContainers:
        - name: copy-kustomize
          image: argocd # the image of the repo server itself
          command: [cp, /usr/local/bin/kustomize, /tools/]
          volumeMounts: [{ name: certgen-tools, mountPath: /tools }]
      containers:
        - name: certgen
          image: certgen # npm run package builds it
          command: [/var/run/argocd/argocd-cmp-server]
          env:
            - { name: CERTGEN_AGE_KEY_FILE, value: /identity/age.key }
            - { name: PATH, value: "/tools:/usr/local/bin:/usr/bin:/bin" }
          securityContext: { runAsNonRoot: true, runAsUser: 999 }
          volumeMounts:
            - { name: var-files, mountPath: /var/run/argocd }
            - { name: plugins, mountPath: /home/argocd/cmp-server/plugins }
            - { name: certgen-plugin, mountPath: /home/argocd/cmp-server/config }
            - { name: certgen-identity, mountPath: /identity }
            - { name: certgen-tools, mountPath: /tools }
            - { name: certgen-tmp, mountPath: /tmp }
      volumes:
        - { name: certgen-plugin, configMap: { name: certgen-plugin } }
        - { name: certgen-identity, secret: { secretName: certgen-identity } }
        - { name: certgen-tools, emptyDir: {} }
        - { name: certgen-tmp, emptyDir: {} }
