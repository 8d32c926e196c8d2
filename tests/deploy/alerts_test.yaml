# For `promtool test rules`. ALERTS shows every rule at once, so each case also proves that no other fires.
rule_files: [../../helm/tmq-kafka-bridge/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy site with a restart, a dead replica, a quiet vgroup and a paused one
    interval: 1m
    input_series:
      - {series: 'up{job="tmq-bridge", instance="a"}', values: 1x30}
      - {series: 'up{job="tmq-bridge", instance="b"}', values: 0x30}
      - {series: 'up{job="other"}', values: 0x30}
      - {series: 'tmq_bridge_config_valid{job="tmq-bridge"}', values: 1 0 0 1x27}
      - {series: 'tmq_bridge_mapping_state{job="tmq-bridge", mapping="m", state="starting"}', values: 1 1 0x28}
      - {series: 'tmq_bridge_mapping_state{job="tmq-bridge", mapping="m", state="running"}', values: 0 0 1x28}
      - {series: 'tmq_bridge_mapping_state{job="tmq-bridge", mapping="m", state="stopped"}', values: 0x30}
      - {series: 'tmq_bridge_lag{job="tmq-bridge", mapping="m", vgroup="2"}', values: 50x30}
      - {series: 'tmq_bridge_commits_total{job="tmq-bridge", mapping="m", vgroup="2"}', values: 90+1x10 0+1x19}
      - {series: 'tmq_bridge_lag{job="tmq-bridge", mapping="m", vgroup="3"}', values: 0x30}
      - {series: 'tmq_bridge_commits_total{job="tmq-bridge", mapping="m", vgroup="3"}', values: 7x30}
      - {series: 'tmq_bridge_lag{job="tmq-bridge", mapping="m", vgroup="4"}', values: 1+9x30}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", mapping="m", vgroup="4", state="paused"}', values: 1x30}
      - {series: 'tmq_bridge_wal_headroom_seconds{job="tmq-bridge", mapping="m", vgroup="2"}', values: 3590x30}
      - {series: 'tmq_bridge_dead_letters_total{job="tmq-bridge", mapping="m", vgroup="2"}', values: 0x30}
      - {series: 'tmq_bridge_gaps_total{job="tmq-bridge", mapping="m", vgroup="2"}', values: 0x30}
      - {series: 'tmq_bridge_unread_drops_total{job="tmq-bridge", mapping="m", vgroup="2"}', values: 0x30}
      - {series: 'tmq_bridge_incomplete_tables{job="tmq-bridge", mapping="m", vgroup="2"}', values: 0x30}
      - {series: 'tmq_bridge_database_vgroups{job="tmq-bridge", mapping="m"}', values: 3x30}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", mapping="m", vgroup="2", state="running"}', values: _ _ 1x28}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", mapping="m", vgroup="3", state="running"}', values: _ _ 1x28}
    promql_expr_test:
      - {expr: &ever 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: every replica fails, and then none is discovered
    interval: 1m
    input_series:
      - {series: 'up{job="tmq-bridge"}', values: 1 0x5 stale}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, job, mapping, vgroup) (ALERTS{alertstate="firing"})', eval_time: 3m}
      - expr: *firing
        eval_time: 4m
        exp_samples: [{labels: '{alertname="TmqBridgeDown", job="tmq-bridge"}', value: 1}]
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="TmqBridgeDown"}', value: 1}]

  - name: a mapping stops on two replicas, and its WAL runs out
    interval: 1m
    input_series:
      - &up {series: 'up{job="tmq-bridge"}', values: 1x60}
      - {series: 'tmq_bridge_mapping_state{job="tmq-bridge", instance="a", mapping="m", state="stopped"}', values: 1x60}
      - {series: 'tmq_bridge_mapping_state{job="tmq-bridge", instance="b", mapping="m", state="stopped"}', values: 1x60}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", mapping="m", vgroup="2", state="stopped"}', values: 1x60}
      - {series: 'tmq_bridge_lag{job="tmq-bridge", mapping="m", vgroup="2"}', values: 1+9x60}
      - {series: 'tmq_bridge_wal_headroom_seconds{job="tmq-bridge", mapping="m", vgroup="2"}', values: 3600-60x60}
      - {series: 'tmq_bridge_database_vgroups{job="tmq-bridge", mapping="m"}', values: 2x60}
    alert_rule_test:
      - alertname: TmqBridgeStopped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: tmq-bridge, mapping: m, severity: critical}
            exp_annotations:
              summary: The mapping m has stopped and needs a person.
              runbook_url: docs/runbook.md#tmqbridgestopped
    promql_expr_test:
      - expr: *firing
        eval_time: 31m
        exp_samples: [&stopped {labels: '{alertname="TmqBridgeStopped", job="tmq-bridge", mapping="m"}', value: 1}]
      - expr: *firing
        eval_time: 32m
        exp_samples:
          - *stopped
          - {labels: '{alertname="TmqBridgeWalHeadroomLow", job="tmq-bridge", mapping="m", vgroup="2"}', value: 1}

  - name: one vgroup of two stalls, and later moves to a replica that commits
    interval: 1m
    input_series:
      - *up
      - {series: 'tmq_bridge_lag{job="tmq-bridge", mapping="m", vgroup="2"}', values: 9x30}
      - {series: 'tmq_bridge_commits_total{job="tmq-bridge", instance="a", mapping="m", vgroup="2"}', values: 0+9x5 45x24}
      - {series: 'tmq_bridge_commits_total{job="tmq-bridge", instance="b", mapping="m", vgroup="2"}', values: _x20 0+9x10}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", mapping="m", vgroup="2", state="paused"}', values: 0x30}
      - {series: 'tmq_bridge_lag{job="tmq-bridge", mapping="m", vgroup="3"}', values: 9x30}
      - {series: 'tmq_bridge_commits_total{job="tmq-bridge", mapping="m", vgroup="3"}', values: 0+9x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="TmqBridgeStalled", job="tmq-bridge", mapping="m", vgroup="2"}', value: 1}]
      - {expr: *firing, eval_time: 22m}

  - name: a mapping never gets going, and the configuration is wrong
    interval: 1m
    input_series:
      - *up
      - {series: 'tmq_bridge_mapping_state{job="tmq-bridge", mapping="m", state="starting"}', values: 1x2 0x9}
      - {series: 'tmq_bridge_mapping_state{job="tmq-bridge", mapping="m", state="degraded"}', values: 0x2 1x9}
      - {series: 'tmq_bridge_config_valid{job="tmq-bridge", instance="a"}', values: 0x9}
      - {series: 'tmq_bridge_config_valid{job="tmq-bridge", instance="b"}', values: 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="TmqBridgeDegraded", job="tmq-bridge", mapping="m"}', value: 1}
          - {labels: '{alertname="TmqBridgeConfigInvalid", job="tmq-bridge"}', value: 1}

  - name: a gap, a table dropped unread and a surplus record, before the first scrape and again later
    interval: 1m
    input_series:
      - *up
      - {series: 'tmq_bridge_gaps_total{job="tmq-bridge", mapping="m", vgroup="2"}', values: 1x29 2x30}
      - {series: 'tmq_bridge_unread_drops_total{job="tmq-bridge", mapping="m", vgroup="2"}', values: 1x29 2x30}
      - {series: 'tmq_bridge_audit_surplus_rows_total{job="tmq-bridge", mapping="m", vgroup="2"}', values: 1x29 2x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: &all
          - {labels: '{alertname="TmqBridgeGap", job="tmq-bridge", mapping="m"}', value: 1}
          - {labels: '{alertname="TmqBridgeTablesDroppedUnread", job="tmq-bridge", mapping="m"}', value: 1}
          - {labels: '{alertname="TmqBridgeSurplusRecords", job="tmq-bridge", mapping="m"}', value: 1}
      - {expr: *firing, eval_time: 20m}
      - {expr: *firing, eval_time: 31m, exp_samples: *all}
      - {expr: *firing, eval_time: 50m}

  - name: holes that wait for a person, until they are closed
    interval: 1m
    input_series:
      - *up
      - {series: 'tmq_bridge_holes{job="tmq-bridge", mapping="m", vgroup="2", cause="unverified"}', values: 0x11 1x11 0x5}
      - {series: 'tmq_bridge_holes{job="tmq-bridge", mapping="m", vgroup="3", cause="tags"}', values: 0x11 2x11 0x5}
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="m", vgroup="3", state="running"}', values: 0x30}
      - {series: 'tmq_bridge_holes{job="tmq-bridge", mapping="m", vgroup="4", cause="bad_name"}', values: 0x11 1x11 0x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 21m}
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="TmqBridgeIncompleteTables", job="tmq-bridge", mapping="m", vgroup="2"}', value: 1}
          - {labels: '{alertname="TmqBridgeIncompleteTables", job="tmq-bridge", mapping="m", vgroup="3"}', value: 1}
          - {labels: '{alertname="TmqBridgeIncompleteTables", job="tmq-bridge", mapping="m", vgroup="4"}', value: 1}
      - {expr: *firing, eval_time: 25m}

  - name: tags that never rest under a running audit, and copies that were asked for
    interval: 1m
    input_series:
      - *up
      - {series: 'tmq_bridge_holes{job="tmq-bridge", mapping="m", vgroup="2", cause="tags"}', values: 1x30}
      - {series: 'tmq_bridge_incomplete_tables{job="tmq-bridge", mapping="m", vgroup="2"}', values: 3x30}
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="m", vgroup="2", state="running"}', values: 1x30}
      - {series: 'tmq_bridge_holes{job="tmq-bridge", mapping="m", vgroup="3", cause="history"}', values: 1x30}
      - {series: 'tmq_bridge_holes{job="tmq-bridge", mapping="m", vgroup="3", cause="backfill"}', values: 1x30}
      - {series: 'tmq_bridge_holes{job="tmq-bridge", mapping="m", vgroup="3", cause="filter"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m}

  - name: dead letters, for as long as their rows are unsent
    interval: 1m
    input_series:
      - *up
      - {series: 'tmq_bridge_holes{job="tmq-bridge", mapping="m", vgroup="2", cause="bad_row"}', values: 0 1x25 0x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="TmqBridgeDeadLetters", job="tmq-bridge", mapping="m"}', value: 1}]
      - {expr: *firing, eval_time: 27m}

  - name: two replicas claim one vgroup and none the other, and a second mapping has no owner at all
    interval: 1m
    input_series:
      - *up
      - {series: 'tmq_bridge_database_vgroups{job="tmq-bridge", instance="a", mapping="m"}', values: 2x20}
      - {series: 'tmq_bridge_database_vgroups{job="tmq-bridge", instance="b", mapping="m"}', values: 2x20}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", instance="a", mapping="m", vgroup="2", state="running"}', values: 1x20}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", instance="a", mapping="m", vgroup="2", state="paused"}', values: 0x20}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", instance="b", mapping="m", vgroup="2", state="running"}', values: 1x9 stale}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", instance="b", mapping="m", vgroup="3", state="running"}', values: _x10 1x10}
      - {series: 'tmq_bridge_database_vgroups{job="tmq-bridge", instance="a", mapping="n"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="TmqBridgeVgroupUnowned", job="tmq-bridge", mapping="m"}', value: 1}
          - &ownerless {labels: '{alertname="TmqBridgeVgroupUnowned", job="tmq-bridge", mapping="n"}', value: 1}
      - {expr: *firing, eval_time: 11m, exp_samples: [*ownerless]}

  - name: an audit that repairs, one that recovers, one that is off, and those of a paused and a stopped vgroup
    interval: 1m
    input_series:
      - *up
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="m", vgroup="2", state="running"}', values: 1x30}
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="m", vgroup="2", state="failing"}', values: 0x30}
      - {series: 'tmq_bridge_audit_overdue_seconds{job="tmq-bridge", mapping="m", vgroup="2"}', values: 0+60x8 0x21}
      - {series: 'tmq_bridge_audit_missing_rows_total{job="tmq-bridge", mapping="m", vgroup="2"}', values: 0+9x30}
      - {series: 'tmq_bridge_audit_surplus_rows_total{job="tmq-bridge", mapping="m", vgroup="2"}', values: 0x30}
      - {series: 'tmq_bridge_audit_unrepaired_rows{job="tmq-bridge", mapping="m", vgroup="2"}', values: 0x30}
      - {series: 'tmq_bridge_incomplete_tables{job="tmq-bridge", mapping="m", vgroup="2"}', values: 0 3x5 0x23}
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="m", vgroup="3", state="failing"}', values: 1x8 0x21}
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="n", vgroup="2", state="off"}', values: 1x30}
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="n", vgroup="2", state="unavailable"}', values: 0x30}
      - {series: 'tmq_bridge_audit_overdue_seconds{job="tmq-bridge", mapping="m", vgroup="4"}', values: 0+60x30}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", mapping="m", vgroup="4", state="paused"}', values: 1x30}
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="m", vgroup="5", state="failing"}', values: 1x30}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", mapping="m", vgroup="5", state="stopped"}', values: 1x30}
    promql_expr_test:
      - {expr: *ever, eval_time: 30m, exp_samples: []}

  - name: one audit is unavailable on two vgroups, one keeps failing, and one falls behind and catches up
    interval: 1m
    input_series:
      - *up
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="m", vgroup="2", state="unavailable"}', values: 1x30}
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="m", vgroup="3", state="unavailable"}', values: 1x30}
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="n", vgroup="2", state="failing"}', values: 1x30}
      - {series: 'tmq_bridge_audit_overdue_seconds{job="tmq-bridge", mapping="n", vgroup="2"}', values: 0+60x30}
      - {series: 'tmq_bridge_audit_state{job="tmq-bridge", mapping="o", vgroup="2", state="failing"}', values: 0x30}
      - {series: 'tmq_bridge_audit_overdue_seconds{job="tmq-bridge", mapping="o", vgroup="2"}', values: 0+60x15 0x14}
      - {series: 'tmq_bridge_worker_state{job="tmq-bridge", mapping="o", vgroup="2", state="paused"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - &unavailable {labels: '{alertname="TmqBridgeAuditCannotRun", job="tmq-bridge", mapping="m"}', value: 1}
          - &failing {labels: '{alertname="TmqBridgeAuditCannotRun", job="tmq-bridge", mapping="n"}', value: 1}
          - {labels: '{alertname="TmqBridgeAuditBehind", job="tmq-bridge", mapping="o", vgroup="2"}', value: 1}
      - {expr: *firing, eval_time: 16m, exp_samples: [*unavailable, *failing]}

  - name: the audit finds rows that it cannot send, and verify sends them
    interval: 1m
    input_series:
      - *up
      - {series: 'tmq_bridge_audit_unrepaired_rows{job="tmq-bridge", mapping="m", vgroup="2"}', values: 0x2 40x12 0x5}
      - {series: 'tmq_bridge_holes{job="tmq-bridge", mapping="m", vgroup="2", cause="unverified"}', values: 0x2 1x12 0x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m}
      - expr: *firing
        eval_time: 13m
        exp_samples: [{labels: '{alertname="TmqBridgeUnrepairedRows", job="tmq-bridge", mapping="m", vgroup="2"}', value: 1}]
      - {expr: *firing, eval_time: 16m}
