# Prometheus alerts for Fulmar. The section of docs/runbook.md with an alert's name says what to do about it.
# The scrape job must be called "fulmar", and scrape at least once a minute.
groups:
  - name: fulmar-agent
    rules:
      - alert: FulmarAgentDown
        expr: up{job="fulmar"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer."

      - alert: FulmarAgentRestarting
        expr: changes(process_start_time_seconds{job="fulmar"}[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "The agent on {{ $labels.instance }} has started {{ $value }} times in 15 minutes."

      - alert: FulmarReloadRefused
        expr: fulmar_reload_refused == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has refused its files, and runs on older ones."

      # timestamp() is when Prometheus began the scrape. Routers demote at 2 s between sender and router.
      - alert: FulmarClockSkew
        expr: abs(fulmar_time_seconds - timestamp(fulmar_time_seconds)) > 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} from Prometheus's."

  - name: fulmar-router
    rules:
      - alert: FulmarLinkDown
        expr: fulmar_link_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Link {{ $labels.interface }} of {{ $labels.instance }} is down."

      - alert: FulmarLinkFlapping
        expr: increase(router_bfd_state_changes_total[15m]) > 10
        labels: { severity: warning }
        annotations:
          summary: "BFD on link {{ $labels.interface }} of {{ $labels.instance }} keeps changing state."

      - alert: FulmarLinkFlooded
        expr: |
          rate(fulmar_refused_packets_total[5m])
            / (rate(fulmar_refused_packets_total[5m]) + sum without (class) (rate(fulmar_sent_packets_total[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Link {{ $labels.interface }} of {{ $labels.instance }} refuses {{ $value | humanizePercentage }} of its packets."

      # A share of the link's packets with a flyover, and more than a stray one.
      - alert: FulmarDemotions
        expr: |
          (rate(fulmar_received_packets_total{reason=~"stale|reservation_early|reservation_expired|over_rate|padded"}[5m]) > 1)
            / ignoring (reason) group_left
          sum without (reason) (
            rate(fulmar_received_packets_total{reason=~"reserved|stale|reservation_early|reservation_expired|over_rate|padded"}[5m])
          ) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the reserved packets from link {{ $labels.interface }} of {{ $labels.instance }} lose priority as {{ $labels.reason }}."

      - alert: FulmarAttachFailing
        expr: fulmar_attach_trouble == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The router on {{ $labels.instance }} cannot follow a change of its devices."

      # rx_dropped also counts frames of protocols that the kernel does not speak.
      - alert: FulmarDeviceLosing
        expr: rate(fulmar_device_errors_total{counter!="rx_dropped"}[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} loses {{ $value | humanize }} frames a second as {{ $labels.counter }}."

  - name: fulmar-chain
    rules:
      - alert: FulmarChainUnreachable
        expr: fulmar_chain_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} gets no answer from its Sui node."

      - alert: FulmarChainClockSkew
        expr: abs(fulmar_chain_clock_skew_seconds) > 2
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} from the chain's."

      # Under 5 SUI, or spent within a day at the pace of the last six hours.
      - alert: FulmarGasLow
        expr: |
          fulmar_chain_balance_mist / 1e9 < 5
            or fulmar_chain_balance_mist / 1e9 and fulmar_chain_balance_mist < 0.8 * fulmar_chain_balance_mist offset 6h
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The account of {{ $labels.instance }} is down to {{ $value }} SUI."

      - alert: FulmarGasLow
        expr: fulmar_chain_balance_mist / 1e9 < 0.5
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The account of {{ $labels.instance }} is down to {{ $value }} SUI."

  - name: fulmar-keys
    rules:
      # A server's certificate that was renewed within 4 days may be its AS's, which lasts days. That gets hours.
      - alert: FulmarKeyCertificateExpiring
        expr: |
          label_replace(
            fulmar_key_server_certificate_expiry_timestamp_seconds - time() < 30 * 86400
              unless (
                fulmar_key_server_certificate_expiry_timestamp_seconds - time() > 12 * 3600
                  and fulmar_key_server_certificate_expiry_timestamp_seconds
                    - min_over_time(fulmar_key_server_certificate_expiry_timestamp_seconds[4d]) > 3600
              ),
            "certificate", "server", "", ""
          ) or label_replace(fulmar_keys_certificate_expiry_timestamp_seconds - time() < 30 * 86400, "certificate", "client", "", "")
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.certificate }} certificate of {{ $labels.instance }} has {{ $value | humanizeDuration }} left."

      - alert: FulmarKeyCertificateExpiring
        expr: |
          label_replace(
            fulmar_key_server_certificate_expiry_timestamp_seconds - time() < 3 * 86400
              unless (
                fulmar_key_server_certificate_expiry_timestamp_seconds - time() > 2 * 3600
                  and fulmar_key_server_certificate_expiry_timestamp_seconds
                    - min_over_time(fulmar_key_server_certificate_expiry_timestamp_seconds[4d]) > 3600
              ),
            "certificate", "server", "", ""
          ) or label_replace(fulmar_keys_certificate_expiry_timestamp_seconds - time() < 3 * 86400, "certificate", "client", "", "")
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.certificate }} certificate of {{ $labels.instance }} has {{ $value | humanizeDuration }} left."

      - alert: FulmarKeyFetchesFailing
        expr: rate(fulmar_key_server_fetches_total{outcome=~"peer_unreachable|peer_refused"}[15m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot fetch keys from another AS: {{ $labels.outcome }}."

      # A guard that reaches its key server always holds more than a day.
      - alert: FulmarGuardKeysEnding
        expr: fulmar_guard_keys_end_timestamp_seconds - time() < 20 * 3600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The guard on {{ $labels.instance }} cannot fetch its next secret value."

      - alert: FulmarSignerKeysMissing
        expr: fulmar_signer_keys_missing > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The signer on {{ $labels.instance }} lacks {{ $value }} keys."

  - name: fulmar-issuer
    rules:
      # A SCION AS certificate commonly lasts three days.
      - alert: FulmarAsCertificateExpiring
        expr: fulmar_issuer_certificate_expiry_timestamp_seconds - time() < 12 * 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The AS certificate that {{ $labels.instance }} has registered has {{ $value | humanizeDuration }} left."

      - alert: FulmarAsCertificateExpiring
        expr: fulmar_issuer_certificate_expiry_timestamp_seconds - time() < 2 * 3600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The AS certificate that {{ $labels.instance }} has registered has {{ $value | humanizeDuration }} left."

      - alert: FulmarIssuerFailing
        expr: max by (job, instance) (fulmar_issuer_trouble == 1 or fulmar_issuer_registered == 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The issuer on {{ $labels.instance }} cannot register, renew, list or deliver."

      # What is counted between a start and the first scrape shows no increase.
      - alert: FulmarIssuerRefusing
        expr: |
          increase(fulmar_issuer_requests_total{outcome="refused"}[30m]) > 0
            or fulmar_issuer_requests_total{outcome="refused"} > 0 and on (job, instance) time() - process_start_time_seconds < 1800
        labels: { severity: warning }
        annotations:
          summary: "The issuer on {{ $labels.instance }} has left paid requests unanswered."

  - name: fulmar-gateway
    rules:
      # The next lease is bought at most 15 minutes before it starts.
      - alert: FulmarRenewalFailing
        expr: fulmar_gateway_buying_trouble == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot buy the next lease to {{ $labels.peer }}."

      # Best effort or a guarantee is a fault only towards a peer that is bought for, or had a reservation within a day.
      - alert: FulmarPeerUnprotected
        expr: |
          fulmar_gateway_peer_state{state=~"fallback|unreachable"} == 1
            or fulmar_gateway_peer_state{state=~"best_effort|guaranteed"} == 1
              and ignoring (state) (fulmar_gateway_buying_trouble or max_over_time(fulmar_gateway_reserved_bytes_per_second[1d]) > 0)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no protected path to {{ $labels.peer }}: {{ $labels.state }}."

      - alert: FulmarBudgetNearlySpent
        expr: fulmar_gateway_spent_mist / fulmar_gateway_budget_mist > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has spent {{ $value | humanizePercentage }} of its budget."

  - name: fulmar-glwp
    rules:
      - alert: FulmarGuaranteesRefused
        expr: fulmar_glwp_neighbour_ready == 0 or fulmar_glwp_neighbour_inconsistent == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} gives no guarantees across link {{ $labels.interface }}."

      - alert: FulmarGuaranteeOverused
        expr: max_over_time(fulmar_glwp_blocked_flows[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} blocks flows that overuse their guarantees."

  - name: fulmar-overlay
    rules:
      - alert: FulmarOverlayLinkDown
        expr: fulmar_overlay_link_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The relay on {{ $labels.instance }} has lost its link to {{ $labels.neighbour }}."

      - alert: FulmarOverlayAbused
        expr: rate(fulmar_overlay_refused_total{reason=~"forged|lie|malformed|oversized"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The relay on {{ $labels.instance }} keeps refusing frames as {{ $labels.reason }}."

      - alert: FulmarPaymentsFailing
        expr: |
          sum by (job, instance, peer) (rate(fulmar_overlay_requests_total{outcome=~"unanswered|rejected"}[2m])) > 0
            or fulmar_overlay_peer_session == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "Payments between {{ $labels.instance }} and {{ $labels.peer }} do not get through."

  - name: fulmar-signet
    rules:
      - alert: FulmarWitnessFailing
        expr: fulmar_witness_trouble == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The witness on {{ $labels.instance }} cannot register or disclose its keys."

      - alert: FulmarNotifierFailing
        expr: fulmar_notifier_troubles > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The notifier on {{ $labels.instance }} keeps failing at a task."

      - alert: FulmarDepositAtRisk
        expr: |
          increase(fulmar_notifier_unproved_total[30m]) > 0
            or fulmar_notifier_unproved_total > 0 and on (job, instance) time() - process_start_time_seconds < 1800
        labels: { severity: critical }
        annotations:
          summary: "The notifier on {{ $labels.instance }} got no proof of a notification in time."

      - alert: FulmarRecipientFailing
        expr: fulmar_recipient_trouble == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The recipient on {{ $labels.instance }} keeps failing at a task."
