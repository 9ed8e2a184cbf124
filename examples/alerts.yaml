# Prometheus rules for `certgen audit -o prometheus`, as a cron job hands it to node_exporter's textfile collector.
groups:
  - name: certgen
    rules:
      - alert: CertificateExpired
        expr: certgen_certificate_not_after_timestamp_seconds{ca="false"} < time()
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.cn }} in {{ $labels.name }}{{ $labels.file }} has expired." }
      - alert: CertificateNotRenewed
        expr: |
          (certgen_certificate_not_after_timestamp_seconds - time())
            / (certgen_certificate_not_after_timestamp_seconds - certgen_certificate_not_before_timestamp_seconds) < 0.1
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.cn }} in {{ $labels.name }}{{ $labels.file }} is past 90% of its life." }
      - alert: CertificateAuditFinding
        expr: certgen_findings{severity=~"critical|high", accepted="false"} > 0
        labels: { severity: warning }
        annotations: { summary: "certgen audit reports {{ $labels.rule }}." }
      - alert: CertificateAuditBlind
        expr:
          certgen_cluster_reachable == 0 or time() - certgen_audit_timestamp_seconds > 2 * 86400 or
          absent(certgen_audit_timestamp_seconds)
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "certgen audit has not run for two days, or cannot read a cluster." }
      # The rest read /metrics of `certgen apply --watch`. Leave them out if you run no watcher.
      - alert: CertgenAbsent
        expr: absent(certgen_leader == 1)
        for: 15m
        labels: { severity: critical }
        annotations: { summary: "No certgen watcher leads, so nothing is renewed." }
      - alert: CertgenHasNoState
        expr: certgen_state_readable == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "certgen cannot read its state, so nothing is renewed." }
      - alert: CertgenFailing
        expr:
          rate(certgen_rounds_total{result="error"}[15m]) > 0 unless ignoring (result)
          rate(certgen_rounds_total{result="ok"}[15m]) > 0
        for: 30m
        labels: { severity: critical }
        annotations: { summary: "Every round of certgen fails. Its log says why." }
      - alert: KeyStoreCredentialEnding
        expr: certgen_key_store_credential_ok == 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "certgen cannot keep its Vault token alive. Its log says how long it lasts." }
      - alert: CertificateRenewalOverdue
        expr: time() - max by (job, namespace) (last_over_time(certgen_next_renewal_timestamp_seconds[30d])) > 120
        for: 1m
        labels: { severity: critical }
        annotations:
          { summary: "certgen has not renewed a certificate that is due. The control plane stops when it expires." }
      - alert: CertgenBlocked
        expr: rate(certgen_actions_total{action="blocked"}[15m]) > 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "certgen cannot put an object right. Its log, or certgen diff, says which and why." }
      - alert: CaNeedsSignature
        expr: certgen_ca_signature_wanted{state=~"due|pending"} == 1
        labels: { severity: warning }
        annotations: { summary: "The CA of {{ $labels.name }} needs a signature. Run certgen ca request." }
      - alert: PushTokensNotRenewed
        expr: certgen_push_token_errors > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "certgen cannot renew the tokens of a push member." }
      - alert: CertificateRequestsNotSigned
        expr: rate(certgen_requests_total{decision="error"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "certgen cannot answer a certificate request. Its key store may be down." }
