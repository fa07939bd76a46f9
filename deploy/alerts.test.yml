rule_files: [alerts.yml]

tests:
  # All is well for 20 minutes. Then everything goes wrong, and on `down` Redis dies.
  - interval: 1m
    input_series:
      - { series: 'catraca_breaker_open{instance="a"}', values: 0x40 }
      - { series: 'catraca_breaker_open{instance="down"}', values: 0x20 1x20 }
      - { series: 'catraca_degraded{instance="a"}', values: 0x20 1x20 }
      - { series: 'catraca_degraded{instance="down"}', values: 0x20 1x20 }
      - { series: 'catraca_database_down{instance="a"}', values: 0x20 1x20 }
      - { series: 'catraca_events_total{instance="down",event="store_degraded"}', values: 0x20 1+1x20 }
      - { series: 'catraca_events_total{instance="a",event="store_degraded"}', values: 0x20 1+1x20 }
      - { series: 'catraca_events_total{instance="a",event="lock_log_failed"}', values: 0x20 1+1x20 }
      - { series: 'catraca_events_total{instance="down",event="lock_log_failed"}', values: 0x20 1+1x20 }
      - { series: 'catraca_events_total{instance="a",event="overrides_stale"}', values: 0x20 1+1x20 }
      - { series: 'catraca_events_total{instance="down",event="overrides_stale"}', values: 0x20 1+1x20 }
      - { series: 'catraca_events_total{instance="a",event="store_evicts"}', values: 0x20 1+1x20 }
      - { series: 'catraca_events_total{instance="a",event="migration_failed"}', values: 0x20 1x20 }
      - { series: 'catraca_events_total{instance="a",event="proxy_untrusted"}', values: 0x20 1+1x20 }
      - { series: 'catraca_events_total{instance="a",event="proxy_header_missing"}', values: 0x20 1+1x20 }
      - { series: 'catraca_events_total{instance="a",event="mail_stalled"}', values: 0x20 1+1x20 }
      - { series: 'catraca_events_total{instance="a",event="mail_failed"}', values: 0x20 6x20 }
      - { series: 'catraca_events_total{instance="down",event="mail_failed"}', values: 0x20 6x20 }
      - { series: 'catraca_log_lines_dropped_total{instance="a"}', values: 0x20 1+1x20 }
      - { series: 'catraca_axiom_events_lost_total{instance="a"}', values: 0x20 1+1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 20m, exp_samples: [] }
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="CatracaStoreDown",instance="down"}', value: 1 }
          - { labels: '{alertname="CatracaDecisionsFallBack",instance="a"}', value: 1 }
          - { labels: '{alertname="CatracaStoreDegraded",instance="a"}', value: 1 }
          - { labels: '{alertname="CatracaStoreEvicts",instance="a"}', value: 1 }
          - { labels: '{alertname="CatracaMigrationFailed",instance="a"}', value: 1 }
          - { labels: '{alertname="CatracaDatabaseDown",instance="a"}', value: 1 }
          - { labels: '{alertname="CatracaLockLogFailed",instance="down"}', value: 1 }
          - { labels: '{alertname="CatracaOverridesStale",instance="down"}', value: 1 }
          - { labels: '{alertname="CatracaProxyUntrusted",instance="a"}', value: 1 }
          - { labels: '{alertname="CatracaProxyHeaderMissing",instance="a"}', value: 1 }
          - { labels: '{alertname="CatracaMailStalled",instance="a"}', value: 1 }
          - { labels: '{alertname="CatracaMailFailed"}', value: 1 }
          - { labels: '{alertname="CatracaLogDropped",instance="a"}', value: 1 }
          - { labels: '{alertname="CatracaAxiomEventsLost",instance="a"}', value: 1 }

  # One instance dies after 10 minutes, and the other after 20. The target `other` is no Catraca.
  - interval: 1m
    input_series:
      - { series: 'up{job="web",instance="a"}', values: 1x10 0x30 }
      - { series: 'up{job="web",instance="b"}', values: 1x20 0x20 }
      - { series: 'up{job="web",instance="other"}', values: 0x40 }
      - { series: 'catraca_breaker_open{job="web",instance="a"}', values: 0x10 stale }
      - { series: 'catraca_breaker_open{job="web",instance="b"}', values: 0x20 stale }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="CatracaInstanceDown",instance="a"}', value: 1 }
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="CatracaInstanceDown",instance="a"}', value: 1 }
          - { labels: '{alertname="CatracaInstanceDown",instance="b"}', value: 1 }
          - { labels: '{alertname="CatracaAbsent"}', value: 1 }
