# Prometheus rules for the alerts of docs/outages.md. The event that a rule counts or names has the cause.
groups:
  - name: catraca
    rules:
      # A dead process exports nothing, so only these first two rules can notice it.
      - alert: CatracaInstanceDown
        expr: up == 0 and on (job, instance) last_over_time(catraca_breaker_open[1d])
        for: 1m
        labels: { severity: page }
        annotations:
          summary: An instance that ran in the last day does not answer Prometheus
      - alert: CatracaAbsent
        expr: absent(catraca_breaker_open)
        for: 1m
        labels: { severity: page }
        annotations:
          summary: No instance reports metrics. All are down, or Prometheus does not scrape METRICS_LISTEN
      - alert: CatracaStoreDown
        expr: catraca_breaker_open == 1
        labels: { severity: page }
        annotations:
          summary: A store or one of its shards is down, and its keys are in their outage mode
      - alert: CatracaDecisionsFallBack
        expr: catraca_degraded == 1 unless on (instance) max_over_time(catraca_breaker_open[2m]) == 1
        labels: { severity: page }
        annotations:
          summary: A tenth or more of decisions are made without their store. The event store_degraded has the cause
      - alert: CatracaStoreDegraded
        expr: increase(catraca_events_total{event="store_degraded"}[10m]) > 0 unless on (instance) max_over_time(catraca_breaker_open[15m]) == 1
        labels: { severity: ticket }
        annotations:
          summary: Decisions were made without their store, though it is not down
      - alert: CatracaStoreEvicts
        expr: catraca_events_total{event="store_evicts"} > 0
        labels: { severity: ticket }
        annotations:
          summary: Redis evicts keys. Set maxmemory-policy to noeviction, and restart
      - alert: CatracaMigrationFailed
        expr: catraca_events_total{event="migration_failed"} > 0
        labels: { severity: ticket }
        annotations:
          summary: Older counts in Redis do not apply. Allow SCAN, and restart
      - alert: CatracaDatabaseDown
        expr: catraca_database_down == 1
        labels: { severity: page }
        annotations:
          summary: The database takes no writes, so nobody can sign in. The event database_down has the cause
      - alert: CatracaLockLogFailed
        expr: increase(catraca_events_total{event="lock_log_failed"}[10m]) > 0 unless on (instance) max_over_time(catraca_database_down[15m]) == 1
        labels: { severity: ticket }
        annotations:
          summary: Locks could not be recorded or read, though the database takes writes
      - alert: CatracaOverridesStale
        expr: increase(catraca_events_total{event="overrides_stale"}[10m]) > 0 unless on (instance) max_over_time(catraca_database_down[15m]) == 1
        labels: { severity: ticket }
        annotations:
          summary: An instance could not read changes to the overrides, though the database takes writes
      - alert: CatracaProxyUntrusted
        expr: increase(catraca_events_total{event="proxy_untrusted"}[10m]) > 0
        labels: { severity: page }
        annotations:
          summary: Visitors share one counter. Add their proxy to TRUSTED_PROXIES
      - alert: CatracaProxyHeaderMissing
        expr: increase(catraca_events_total{event="proxy_header_missing"}[10m]) > 0
        labels: { severity: page }
        annotations:
          summary: Visitors share one counter. Check CLIENT_IP_HEADER
      - alert: CatracaMailStalled
        expr: increase(catraca_events_total{event="mail_stalled"}[10m]) > 0
        labels: { severity: page }
        annotations:
          summary: Mail is not getting out, and is given up after 3 days
      - alert: CatracaMailFailed
        expr: sum without (instance) (increase(catraca_events_total{event="mail_failed"}[1h])) > 10
        labels: { severity: ticket }
        annotations:
          summary: More than ten mails have failed for good in an hour, on all instances together
      - alert: CatracaLogDropped
        expr: increase(catraca_log_lines_dropped_total[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: Log lines are being dropped. Whatever reads standard error is too slow or has stopped, or its disk is full
      - alert: CatracaAxiomEventsLost
        expr: increase(catraca_axiom_events_lost_total[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: Events are missing from Axiom. The log has them, and `catraca check` shows Axiom's answer
