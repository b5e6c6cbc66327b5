# promtool test rules alerts.test.yml
# Each alert stays quiet for a healthy neighbour or a short fault, and fires for a lasting one.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: an agent is down for longer than a restart
    interval: 1m
    input_series:
      - { series: 'up{job="fulmar",instance="a"}', values: '1 0 1 0x5' }
      - { series: 'up{job="other",instance="b"}', values: '0x8' }
    alert_rule_test:
      - { eval_time: 4m, alertname: FulmarAgentDown }
      - eval_time: 5m
        alertname: FulmarAgentDown
        exp_alerts:
          - exp_labels: { severity: critical, job: fulmar, instance: a }
            exp_annotations: { summary: "The agent on a does not answer." }

  - name: an agent restarts again and again
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="fulmar",instance="a"}', values: '0+60x5' }
      - { series: 'process_start_time_seconds{job="fulmar",instance="b"}', values: '0 60x4' }
    alert_rule_test:
      - { eval_time: 3m, alertname: FulmarAgentRestarting }
      - eval_time: 4m
        alertname: FulmarAgentRestarting
        exp_alerts:
          - exp_labels: { severity: warning, job: fulmar, instance: a }
            exp_annotations: { summary: "The agent on a has started 4 times in 15 minutes." }

  - name: a reload is refused, and one is soon mended
    interval: 1m
    input_series:
      - { series: 'fulmar_reload_refused{instance="a"}', values: '1x6' }
      - { series: 'fulmar_reload_refused{instance="b"}', values: '1 1 0x4' }
    alert_rule_test:
      - { eval_time: 4m, alertname: FulmarReloadRefused }
      - eval_time: 5m
        alertname: FulmarReloadRefused
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a has refused its files, and runs on older ones." }

  - name: a clock is ahead or behind, and one scrape is slow
    interval: 1m
    input_series:
      - { series: 'fulmar_time_seconds{instance="ahead"}', values: '1.5+60x8' }
      - { series: 'fulmar_time_seconds{instance="behind"}', values: '-3+60x8' }
      - { series: 'fulmar_time_seconds{instance="slow"}', values: '0.5+60x4 304 360.5' }
    alert_rule_test:
      - { eval_time: 4m, alertname: FulmarClockSkew }
      - eval_time: 5m
        alertname: FulmarClockSkew
        exp_alerts:
          - exp_labels: { severity: critical, instance: ahead }
            exp_annotations: { summary: "The clock of ahead is 1.5s from Prometheus's." }
          - exp_labels: { severity: critical, instance: behind }
            exp_annotations: { summary: "The clock of behind is 3s from Prometheus's." }

  - name: a link is down, and another flaps
    interval: 1m
    input_series:
      - { series: 'fulmar_link_up{instance="a",interface="1"}', values: '1 0x12' }
      - { series: 'fulmar_link_up{instance="a",interface="2"}', values: '1 0 1x11' }
      - { series: 'router_bfd_state_changes_total{instance="a",interface="1"}', values: '2 3x19' }
      - { series: 'router_bfd_state_changes_total{instance="a",interface="2"}', values: '2+3x20' }
    alert_rule_test:
      - { eval_time: 1m, alertname: FulmarLinkDown }
      - eval_time: 2m
        alertname: FulmarLinkDown
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, interface: 1 }
            exp_annotations: { summary: "Link 1 of a is down." }
      - { eval_time: 2m, alertname: FulmarLinkFlapping }
      - eval_time: 10m
        alertname: FulmarLinkFlapping
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, interface: 2 }
            exp_annotations: { summary: "BFD on link 2 of a keeps changing state." }

  - name: one link is flooded, one is merely full and one is idle
    interval: 1m
    input_series:
      - { series: 'fulmar_refused_packets_total{instance="a",interface="1"}', values: '0+3000x20' }
      - { series: 'fulmar_sent_packets_total{instance="a",interface="1",class="priority"}', values: '0+400x20' }
      - { series: 'fulmar_sent_packets_total{instance="a",interface="1",class="best_effort"}', values: '0+600x20' }
      - { series: 'fulmar_refused_packets_total{instance="a",interface="2"}', values: '0+20x20' }
      - { series: 'fulmar_sent_packets_total{instance="a",interface="2",class="best_effort"}', values: '0+1000x20' }
      - { series: 'fulmar_refused_packets_total{instance="a",interface="3"}', values: '0x20' }
      - { series: 'fulmar_sent_packets_total{instance="a",interface="3",class="best_effort"}', values: '0x20' }
    alert_rule_test:
      - { eval_time: 10m, alertname: FulmarLinkFlooded }
      - eval_time: 15m
        alertname: FulmarLinkFlooded
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, interface: 1 }
            exp_annotations: { summary: "Link 1 of a refuses 75% of its packets." }

  - name: demotions count when they are both many and a share of the reserved packets
    interval: 1m
    input_series:
      - { series: 'fulmar_received_packets_total{instance="a",interface="1",reason="reserved"}', values: '0+1800x20' }
      - { series: 'fulmar_received_packets_total{instance="a",interface="1",reason="stale"}', values: '0+600x20' }
      - { series: 'fulmar_received_packets_total{instance="a",interface="1",reason="best_effort"}', values: '0+900000x20' }
      - { series: 'fulmar_received_packets_total{instance="a",interface="2",reason="reserved"}', values: '0+900000x20' }
      - { series: 'fulmar_received_packets_total{instance="a",interface="2",reason="over_rate"}', values: '0+600x20' }
      - { series: 'fulmar_received_packets_total{instance="a",interface="3",reason="reservation_expired"}', values: '0+30x20' }
    alert_rule_test:
      - { eval_time: 10m, alertname: FulmarDemotions }
      - eval_time: 15m
        alertname: FulmarDemotions
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, interface: 1, reason: stale }
            exp_annotations: { summary: "25% of the reserved packets from link 1 of a lose priority as stale." }

  - name: a device has come back, and attaching to it keeps failing
    interval: 1m
    input_series:
      - { series: 'fulmar_attach_trouble{instance="a"}', values: '1 0 1x3' }
    alert_rule_test:
      - { eval_time: 2m, alertname: FulmarAttachFailing }
      - eval_time: 3m
        alertname: FulmarAttachFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The router on a cannot follow a change of its devices." }

  - name: a ring overflows, while frames of unknown protocols do not count
    interval: 1m
    input_series:
      - { series: 'fulmar_device_errors_total{instance="a",device="eth0",counter="rx_missed"}', values: '0+600x20' }
      - { series: 'fulmar_device_errors_total{instance="a",device="eth0",counter="rx_dropped"}', values: '0+600x20' }
      - { series: 'fulmar_device_errors_total{instance="a",device="eth0",counter="tx_errors"}', values: '0 600x19' }
    alert_rule_test:
      - { eval_time: 10m, alertname: FulmarDeviceLosing }
      - eval_time: 15m
        alertname: FulmarDeviceLosing
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, device: eth0, counter: rx_missed }
            exp_annotations: { summary: "eth0 of a loses 10 frames a second as rx_missed." }

  - name: the node is gone, or its clock disagrees
    interval: 1m
    input_series:
      - { series: 'fulmar_chain_up{instance="a"}', values: '1 0 1 0x5' }
      - { series: 'fulmar_chain_clock_skew_seconds{instance="a"}', values: '0.8x8' }
      - { series: 'fulmar_chain_clock_skew_seconds{instance="b"}', values: '-4x8' }
    alert_rule_test:
      - { eval_time: 4m, alertname: FulmarChainUnreachable }
      - eval_time: 5m
        alertname: FulmarChainUnreachable
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "a gets no answer from its Sui node." }
      - { eval_time: 4m, alertname: FulmarChainClockSkew }
      - eval_time: 5m
        alertname: FulmarChainClockSkew
        exp_alerts:
          - exp_labels: { severity: critical, instance: b }
            exp_annotations: { summary: "The clock of b is 4s from the chain's." }

  - name: gas is low, and then nearly gone
    interval: 1m
    input_series:
      - { series: 'fulmar_chain_balance_mist{instance="a"}', values: '4e9x20 2e8x5' }
      - { series: 'fulmar_chain_balance_mist{instance="b"}', values: '6e9x26' }
    alert_rule_test:
      - { eval_time: 14m, alertname: FulmarGasLow }
      - eval_time: 15m
        alertname: FulmarGasLow
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The account of a is down to 4 SUI." }
      - eval_time: 23m
        alertname: FulmarGasLow
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The account of a is down to 0.2 SUI." }
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The account of a is down to 0.2 SUI." }

  - name: a large balance would not last another day
    interval: 5m
    input_series:
      - { series: 'fulmar_chain_balance_mist{instance="a"}', values: '100e9x10 70e9x70' }
      - { series: 'fulmar_chain_balance_mist{instance="b"}', values: '100e9x10 90e9x70' }
    alert_rule_test:
      - eval_time: 375m
        alertname: FulmarGasLow
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The account of a is down to 70 SUI." }

  - name: certificates of a key server and its client, which may share an agent
    interval: 1m
    input_series:
      - { series: 'fulmar_key_server_certificate_expiry_timestamp_seconds{instance="a"}', values: '864300x6' }
      - { series: 'fulmar_keys_certificate_expiry_timestamp_seconds{instance="a"}', values: '86700x6' }
      - { series: 'fulmar_keys_certificate_expiry_timestamp_seconds{instance="b"}', values: '2678400x6' }
    alert_rule_test:
      - { eval_time: 4m, alertname: FulmarKeyCertificateExpiring }
      - eval_time: 5m
        alertname: FulmarKeyCertificateExpiring
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, certificate: server }
            exp_annotations: { summary: "The server certificate of a has 10d 0h 0m 0s left." }
          - exp_labels: { severity: warning, instance: a, certificate: client }
            exp_annotations: { summary: "The client certificate of a has 1d 0h 0m 0s left." }
          - exp_labels: { severity: critical, instance: a, certificate: client }
            exp_annotations: { summary: "The client certificate of a has 1d 0h 0m 0s left." }

  - name: key servers' certificates are renewed for three days, 11 hours and 90 minutes
    interval: 1m
    input_series:
      - { series: 'fulmar_key_server_certificate_expiry_timestamp_seconds{instance="a"}', values: '900 259200x10' }
      - { series: 'fulmar_key_server_certificate_expiry_timestamp_seconds{instance="b"}', values: '900 40200x10' }
      - { series: 'fulmar_key_server_certificate_expiry_timestamp_seconds{instance="c"}', values: '900 6000x10' }
    alert_rule_test:
      - eval_time: 10m
        alertname: FulmarKeyCertificateExpiring
        exp_alerts:
          - exp_labels: { severity: warning, instance: b, certificate: server }
            exp_annotations: { summary: "The server certificate of b has 11h 0m 0s left." }
          - exp_labels: { severity: warning, instance: c, certificate: server }
            exp_annotations: { summary: "The server certificate of c has 1h 30m 0s left." }
          - exp_labels: { severity: critical, instance: c, certificate: server }
            exp_annotations: { summary: "The server certificate of c has 1h 30m 0s left." }

  - name: fetches keep failing, unlike a single one or those for unknown ASes
    interval: 1m
    input_series:
      - { series: 'fulmar_key_server_fetches_total{instance="a",outcome="peer_refused"}', values: '0+1x40' }
      - { series: 'fulmar_key_server_fetches_total{instance="a",outcome="peer_unreachable"}', values: '0 1x39' }
      - { series: 'fulmar_key_server_fetches_total{instance="a",outcome="unknown_as"}', values: '0+9x40' }
    alert_rule_test:
      - { eval_time: 30m, alertname: FulmarKeyFetchesFailing }
      - eval_time: 31m
        alertname: FulmarKeyFetchesFailing
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, outcome: peer_refused }
            exp_annotations: { summary: "a cannot fetch keys from another AS: peer_refused." }

  - name: a guard and a signer lack keys
    interval: 1m
    input_series:
      - { series: 'fulmar_guard_keys_end_timestamp_seconds{instance="a"}', values: '36000x10' }
      - { series: 'fulmar_guard_keys_end_timestamp_seconds{instance="b"}', values: '86400x10' }
      - { series: 'fulmar_signer_keys_missing{instance="a"}', values: '2x10' }
      - { series: 'fulmar_signer_keys_missing{instance="b"}', values: '2 0x9' }
    alert_rule_test:
      - { eval_time: 4m, alertname: FulmarGuardKeysEnding }
      - eval_time: 5m
        alertname: FulmarGuardKeysEnding
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The guard on a cannot fetch its next secret value." }
      - { eval_time: 9m, alertname: FulmarSignerKeysMissing }
      - eval_time: 10m
        alertname: FulmarSignerKeysMissing
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The signer on a lacks 2 keys." }

  - name: an AS certificate runs out, and is then renewed
    interval: 1m
    input_series:
      - { series: 'fulmar_issuer_certificate_expiry_timestamp_seconds{instance="a"}', values: '7500x20 259200x5' }
      - { series: 'fulmar_issuer_certificate_expiry_timestamp_seconds{instance="b"}', values: '64800x26' }
    alert_rule_test:
      - eval_time: 5m
        alertname: FulmarAsCertificateExpiring
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The AS certificate that a has registered has 2h 0m 0s left." }
      - eval_time: 15m
        alertname: FulmarAsCertificateExpiring
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The AS certificate that a has registered has 1h 50m 0s left." }
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The AS certificate that a has registered has 1h 50m 0s left." }
      - { eval_time: 21m, alertname: FulmarAsCertificateExpiring }

  - name: issuers fail, lose their AS or refuse a request
    interval: 1m
    input_series:
      - { series: 'fulmar_issuer_trouble{instance="a"}', values: '1x6' }
      - { series: 'fulmar_issuer_registered{instance="a"}', values: '1x6' }
      - { series: 'fulmar_issuer_trouble{instance="b"}', values: '0x6' }
      - { series: 'fulmar_issuer_registered{instance="b"}', values: '0x6' }
      - { series: 'fulmar_issuer_registered{instance="c"}', values: '0 1x5' }
      - { series: 'fulmar_issuer_requests_total{instance="c",outcome="delivered"}', values: '0+5x40' }
      - { series: 'fulmar_issuer_requests_total{instance="c",outcome="refused"}', values: '0 0 1x38' }
    alert_rule_test:
      - { eval_time: 4m, alertname: FulmarIssuerFailing }
      - eval_time: 5m
        alertname: FulmarIssuerFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The issuer on a cannot register, renew, list or deliver." }
          - exp_labels: { severity: critical, instance: b }
            exp_annotations: { summary: "The issuer on b cannot register, renew, list or deliver." }
      - eval_time: 2m
        alertname: FulmarIssuerRefusing
        exp_alerts:
          - exp_labels: { severity: warning, instance: c, outcome: refused }
            exp_annotations: { summary: "The issuer on c has left paid requests unanswered." }
      - { eval_time: 35m, alertname: FulmarIssuerRefusing }

  - name: a renewal fails for longer than a lost race, as the budget runs out
    interval: 1m
    input_series:
      - { series: 'fulmar_gateway_buying_trouble{instance="a",peer="p"}', values: '0 1 0 1x5' }
      - { series: 'fulmar_gateway_budget_mist{instance="a"}', values: '100x8' }
      - { series: 'fulmar_gateway_spent_mist{instance="a"}', values: '80 95x7' }
    alert_rule_test:
      - { eval_time: 4m, alertname: FulmarRenewalFailing }
      - eval_time: 5m
        alertname: FulmarRenewalFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, peer: p }
            exp_annotations: { summary: "a cannot buy the next lease to p." }
      - { eval_time: 5m, alertname: FulmarBudgetNearlySpent }
      - eval_time: 6m
        alertname: FulmarBudgetNearlySpent
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a has spent 95% of its budget." }

  - name: peers lose their protection, but for one that never had any
    interval: 1m
    input_series:
      - { series: 'fulmar_gateway_peer_state{instance="a",peer="lapsed",state="best_effort"}', values: '0 1x5' }
      - { series: 'fulmar_gateway_reserved_bytes_per_second{instance="a",peer="lapsed"}', values: '1000 0x5' }
      - { series: 'fulmar_gateway_peer_state{instance="a",peer="unsold",state="guaranteed"}', values: '0 1x5' }
      - { series: 'fulmar_gateway_buying_trouble{instance="a",peer="unsold"}', values: '1x6' }
      - { series: 'fulmar_gateway_peer_state{instance="a",peer="plain",state="best_effort"}', values: '1x6' }
      - { series: 'fulmar_gateway_reserved_bytes_per_second{instance="a",peer="plain"}', values: '0x6' }
      - { series: 'fulmar_gateway_peer_state{instance="a",peer="gone",state="unreachable"}', values: '0 1x5' }
      - { series: 'fulmar_gateway_peer_state{instance="a",peer="well",state="reserved"}', values: '1x6' }
      - { series: 'fulmar_gateway_peer_state{instance="a",peer="well",state="fallback"}', values: '0x6' }
    alert_rule_test:
      - { eval_time: 2m, alertname: FulmarPeerUnprotected }
      - eval_time: 3m
        alertname: FulmarPeerUnprotected
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, peer: lapsed, state: best_effort }
            exp_annotations: { summary: "a has no protected path to lapsed: best_effort." }
          - exp_labels: { severity: critical, instance: a, peer: unsold, state: guaranteed }
            exp_annotations: { summary: "a has no protected path to unsold: guaranteed." }
          - exp_labels: { severity: critical, instance: a, peer: gone, state: unreachable }
            exp_annotations: { summary: "a has no protected path to gone: unreachable." }

  - name: after an outage, the damage is counted before the first scrape
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{instance="a"}', values: '0x40' }
      - { series: 'fulmar_issuer_requests_total{instance="a",outcome="refused"}', values: '2x40' }
      - { series: 'fulmar_notifier_unproved_total{instance="a"}', values: '2x40' }
    alert_rule_test:
      - eval_time: 1m
        alertname: FulmarIssuerRefusing
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, outcome: refused }
            exp_annotations: { summary: "The issuer on a has left paid requests unanswered." }
      - eval_time: 1m
        alertname: FulmarDepositAtRisk
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The notifier on a got no proof of a notification in time." }
      - { eval_time: 31m, alertname: FulmarIssuerRefusing }
      - { eval_time: 31m, alertname: FulmarDepositAtRisk }

  - name: neighbours give no guarantees, and a source keeps overusing one
    interval: 1m
    input_series:
      - { series: 'fulmar_glwp_neighbour_ready{instance="a",interface="1"}', values: '0x6' }
      - { series: 'fulmar_glwp_neighbour_ready{instance="a",interface="2"}', values: '1x6' }
      - { series: 'fulmar_glwp_neighbour_ready{instance="a",interface="3"}', values: '0 1x5' }
      - { series: 'fulmar_glwp_neighbour_inconsistent{instance="a",interface="2"}', values: '1x6' }
      - { series: 'fulmar_glwp_blocked_flows{instance="a"}', values: '1 1 0 1 1 0 1' }
      - { series: 'fulmar_glwp_blocked_flows{instance="once"}', values: '1 0x5' }
    alert_rule_test:
      - { eval_time: 4m, alertname: FulmarGuaranteesRefused }
      - eval_time: 6m
        alertname: FulmarGuaranteesRefused
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, interface: "1" }
            exp_annotations: { summary: "a gives no guarantees across link 1." }
          - exp_labels: { severity: warning, instance: a, interface: "2" }
            exp_annotations: { summary: "a gives no guarantees across link 2." }
      - eval_time: 6m
        alertname: FulmarGuaranteeOverused
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a blocks flows that overuse their guarantees." }

  - name: witness, notifier and recipient are in trouble
    interval: 1m
    input_series:
      - { series: 'fulmar_witness_trouble{instance="a"}', values: '1 0 1x6' }
      - { series: 'fulmar_notifier_troubles{instance="a"}', values: '1 0 2x6' }
      - { series: 'fulmar_recipient_trouble{instance="a"}', values: '1 0 1x6' }
      - { series: 'fulmar_notifier_unproved_total{instance="a"}', values: '3 3 4x6' }
    alert_rule_test:
      - { eval_time: 6m, alertname: FulmarWitnessFailing }
      - eval_time: 7m
        alertname: FulmarWitnessFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The witness on a cannot register or disclose its keys." }
      - { eval_time: 6m, alertname: FulmarNotifierFailing }
      - eval_time: 7m
        alertname: FulmarNotifierFailing
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The notifier on a keeps failing at a task." }
      - { eval_time: 6m, alertname: FulmarRecipientFailing }
      - eval_time: 7m
        alertname: FulmarRecipientFailing
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The recipient on a keeps failing at a task." }
      - { eval_time: 1m, alertname: FulmarDepositAtRisk }
      - eval_time: 2m
        alertname: FulmarDepositAtRisk
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The notifier on a got no proof of a notification in time." }

  - name: a relay loses a link, is sent forgeries, and cannot reach two of its three peers
    interval: 1m
    input_series:
      - { series: 'fulmar_overlay_link_up{instance="a",neighbour="b"}', values: '0x12' }
      - { series: 'fulmar_overlay_link_up{instance="a",neighbour="c"}', values: '0 0 1x10' }
      - { series: 'fulmar_overlay_refused_total{instance="a",reason="forged"}', values: '0+1x12' }
      - { series: 'fulmar_overlay_refused_total{instance="a",reason="malformed"}', values: '0 1x11' }
      - { series: 'fulmar_overlay_refused_total{instance="a",reason="duplicate"}', values: '0+900x12' }
      - { series: 'fulmar_overlay_peer_session{instance="a",peer="b"}', values: '0x12' }
      - { series: 'fulmar_overlay_requests_total{instance="a",peer="c",outcome="unanswered"}', values: '0+5x12' }
      - { series: 'fulmar_overlay_requests_total{instance="a",peer="d",outcome="resent"}', values: '0+5x12' }
    alert_rule_test:
      - { eval_time: 4m, alertname: FulmarOverlayLinkDown }
      - eval_time: 5m
        alertname: FulmarOverlayLinkDown
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, neighbour: b }
            exp_annotations: { summary: "The relay on a has lost its link to b." }
      - { eval_time: 10m, alertname: FulmarOverlayAbused }
      - eval_time: 11m
        alertname: FulmarOverlayAbused
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, reason: forged }
            exp_annotations: { summary: "The relay on a keeps refusing frames as forged." }
      - { eval_time: 2m, alertname: FulmarPaymentsFailing }
      - eval_time: 4m
        alertname: FulmarPaymentsFailing
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, peer: b }
            exp_annotations: { summary: "Payments between a and b do not get through." }
          - exp_labels: { severity: critical, instance: a, peer: c }
            exp_annotations: { summary: "Payments between a and c do not get through." }
