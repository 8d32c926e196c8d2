# Prometheus rules. They watch the jobs whose names start with tmq-bridge; the chart puts its own job there.
# The waits are short because TDengine keeps an hour of WAL by default.
groups:
  - name: tmq-kafka-bridge
    rules:
      - alert: TmqBridgeDown
        expr: |
          max by (namespace, job) (up{job=~"tmq-bridge.*"}) == 0
          or absent(up{job=~"tmq-bridge.*"})
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: No replica of the bridge answers.
          runbook_url: docs/runbook.md#tmqbridgedown

      - alert: TmqBridgeStopped
        expr: |
          max by (namespace, job, mapping) (tmq_bridge_mapping_state{job=~"tmq-bridge.*", state="stopped"}) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The mapping {{ $labels.mapping }} has stopped and needs a person.
          runbook_url: docs/runbook.md#tmqbridgestopped

      # A quiet vgroup with any lag still commits once a minute.
      - alert: TmqBridgeStalled
        expr: |
          max by (namespace, job, mapping, vgroup) (tmq_bridge_lag{job=~"tmq-bridge.*"}) > 0
          unless on (namespace, job, mapping, vgroup)
            increase(tmq_bridge_commits_total{job=~"tmq-bridge.*"}[3m]) > 0
          unless on (namespace, job, mapping, vgroup)
            tmq_bridge_worker_state{job=~"tmq-bridge.*", state=~"paused|stopped"} == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: Vgroup {{ $labels.vgroup }} of {{ $labels.mapping }} has unread WAL and commits nothing.
          runbook_url: docs/runbook.md#tmqbridgestalled

      # The rule above sees neither an idle vgroup, nor a lag that grows in spite of commits. And lag is
      # unknown while TDengine is away.
      - alert: TmqBridgeDegraded
        expr: |
          max by (namespace, job, mapping) (
            tmq_bridge_mapping_state{job=~"tmq-bridge.*", state=~"degraded|starting"}
          ) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The mapping {{ $labels.mapping }} keeps waiting for a service, falls behind, or lacks rows.
          runbook_url: docs/runbook.md#tmqbridgedegraded

      - alert: TmqBridgeWalHeadroomLow
        expr: |
          min by (namespace, job, mapping, vgroup) (tmq_bridge_wal_headroom_seconds{job=~"tmq-bridge.*"}) < 1800
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Unread WAL of vgroup {{ $labels.vgroup }} of {{ $labels.mapping }} may expire within 30 minutes.
          runbook_url: docs/runbook.md#tmqbridgewalheadroomlow

      - alert: TmqBridgeDeadLetters
        expr: |
          max by (namespace, job, mapping) (tmq_bridge_holes{job=~"tmq-bridge.*", cause="bad_row"}) > 0
        labels:
          severity: warning
        annotations:
          summary: Kafka has rows of {{ $labels.mapping }} only as dead letters.
          runbook_url: docs/runbook.md#tmqbridgedeadletters

      # increase() misses what a new process counted before its first scrape. The second half sees that.
      - alert: TmqBridgeGap
        expr: |
          sum by (namespace, job, mapping) (
            increase(tmq_bridge_gaps_total{job=~"tmq-bridge.*"}[15m]) > 0
            or (
              tmq_bridge_gaps_total{job=~"tmq-bridge.*"} > 0
              unless last_over_time(tmq_bridge_gaps_total{job=~"tmq-bridge.*"}[1h] offset 15m)
            )
          )
        labels:
          severity: warning
        annotations:
          summary: WAL of {{ $labels.mapping }} expired unread, and was skipped or backfilled.
          runbook_url: docs/runbook.md#tmqbridgegap

      # A running audit sends the rows of a hole of `tags` within seconds, however long the hole stays open.
      # Rows that are known to be missing have an alert of their own.
      - alert: TmqBridgeIncompleteTables
        expr: |
          max by (namespace, job, mapping, vgroup) (
            tmq_bridge_holes{job=~"tmq-bridge.*", cause=~"unverified|bad_name"} > 0
            or (
              tmq_bridge_holes{job=~"tmq-bridge.*", cause="tags"} > 0
              unless on (namespace, job, mapping, vgroup)
                tmq_bridge_audit_state{job=~"tmq-bridge.*", state="running"} == 1
            )
          )
          unless on (namespace, job, mapping, vgroup) tmq_bridge_audit_unrepaired_rows{job=~"tmq-bridge.*"} > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Tables in vgroup {{ $labels.vgroup }} of {{ $labels.mapping }} may lack rows in Kafka.
          runbook_url: docs/runbook.md#tmqbridgeincompletetables

      - alert: TmqBridgeTablesDroppedUnread
        expr: |
          sum by (namespace, job, mapping) (
            increase(tmq_bridge_unread_drops_total{job=~"tmq-bridge.*"}[15m]) > 0
            or (
              tmq_bridge_unread_drops_total{job=~"tmq-bridge.*"} > 0
              unless last_over_time(tmq_bridge_unread_drops_total{job=~"tmq-bridge.*"}[1h] offset 15m)
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Tables of {{ $labels.mapping }} were dropped while they may have had unread rows.
          runbook_url: docs/runbook.md#tmqbridgetablesdroppedunread

      # The audit rests while its vgroup is paused or stopped.
      - alert: TmqBridgeAuditCannotRun
        expr: |
          max by (namespace, job, mapping) (
            tmq_bridge_audit_state{job=~"tmq-bridge.*", state=~"unavailable|failing"} == 1
            unless on (namespace, job, mapping, vgroup)
              tmq_bridge_worker_state{job=~"tmq-bridge.*", state=~"paused|stopped"} == 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The audit of {{ $labels.mapping }} cannot run, so rows that TMQ leaves out go unnoticed.
          runbook_url: docs/runbook.md#tmqbridgeauditcannotrun

      - alert: TmqBridgeAuditBehind
        expr: |
          max by (namespace, job, mapping, vgroup) (tmq_bridge_audit_overdue_seconds{job=~"tmq-bridge.*"}) > 300
          unless on (namespace, job, mapping, vgroup)
            tmq_bridge_audit_state{job=~"tmq-bridge.*", state="failing"} == 1
          unless on (namespace, job, mapping, vgroup)
            tmq_bridge_worker_state{job=~"tmq-bridge.*", state=~"paused|stopped"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The audit of vgroup {{ $labels.vgroup }} of {{ $labels.mapping }} is behind its schedule.
          runbook_url: docs/runbook.md#tmqbridgeauditbehind

      # The next pass sends a row that kept changing while it was compared.
      - alert: TmqBridgeUnrepairedRows
        expr: |
          max by (namespace, job, mapping, vgroup) (tmq_bridge_audit_unrepaired_rows{job=~"tmq-bridge.*"}) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Kafka lacks stored rows of vgroup {{ $labels.vgroup }} of {{ $labels.mapping }}.
          runbook_url: docs/runbook.md#tmqbridgeunrepairedrows

      - alert: TmqBridgeSurplusRecords
        expr: |
          sum by (namespace, job, mapping) (
            increase(tmq_bridge_audit_surplus_rows_total{job=~"tmq-bridge.*"}[15m]) > 0
            or (
              tmq_bridge_audit_surplus_rows_total{job=~"tmq-bridge.*"} > 0
              unless last_over_time(tmq_bridge_audit_surplus_rows_total{job=~"tmq-bridge.*"}[1h] offset 15m)
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Kafka has records of {{ $labels.mapping }} whose rows TDengine did not store.
          runbook_url: docs/runbook.md#tmqbridgesurplusrecords

      # A vgroup that nobody owns has no series at all, so the owned ones are counted, each once, over all
      # replicas. The `or` gives that count as 0 when no vgroup is owned. A stop has its own alert.
      - alert: TmqBridgeVgroupUnowned
        expr: |
          max by (namespace, job, mapping) (tmq_bridge_database_vgroups{job=~"tmq-bridge.*"})
          > (
            count by (namespace, job, mapping) (
              group by (namespace, job, mapping, vgroup) (tmq_bridge_worker_state{job=~"tmq-bridge.*"})
            )
            or 0 * max by (namespace, job, mapping) (tmq_bridge_database_vgroups{job=~"tmq-bridge.*"})
          )
          unless on (namespace, job, mapping) tmq_bridge_mapping_state{job=~"tmq-bridge.*", state="stopped"} == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: No replica reads some vgroups of {{ $labels.mapping }}.
          runbook_url: docs/runbook.md#tmqbridgevgroupunowned

      - alert: TmqBridgeConfigInvalid
        expr: |
          min by (namespace, job) (tmq_bridge_config_valid{job=~"tmq-bridge.*"}) == 0
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: The bridge's configuration is wrong and not in force.
          runbook_url: docs/runbook.md#tmqbridgeconfiginvalid
