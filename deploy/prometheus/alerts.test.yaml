# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: one replica is enough
    interval: 1m
    input_series:
      - {series: 'drainbot_slack_connected{instance="a"}', values: 0x30}
      - {series: 'drainbot_slack_connected{instance="b"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: DrainbotSilent, exp_alerts: []}
      - eval_time: 20m
        alertname: DrainbotSilent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica of drainbot is running and connected to Slack.}

  - name: a restart of Redis wakes nobody
    interval: 1m
    input_series:
      - {series: 'drainbot_ledger_up{instance="a"}', values: 1 0 0 1x5 0x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: DrainbotLedgerDown, exp_alerts: []}
      - eval_time: 16m
        alertname: DrainbotLedgerDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a cannot reach Redis, so it refuses changes and records no incident."}

  - name: a watcher is judged by its own interval, and one that never saw its cluster is blind
    interval: 1m
    input_series:
      - {series: 'drainbot_watcher_age_seconds{cluster="slow"}', values: 0+60x10}
      - {series: 'drainbot_watcher_interval_seconds{cluster="slow"}', values: 600x10}
      - {series: 'drainbot_watcher_age_seconds{cluster="dead"}', values: Inf Inf Inf Inf Inf Inf Inf Inf}
      - {series: 'drainbot_watcher_interval_seconds{cluster="dead"}', values: 30x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: DrainbotWatcherBlind
        exp_alerts:
          - exp_labels: {severity: critical, cluster: dead}
            exp_annotations: {summary: "The watcher cannot read dead, so nodes may drop out unannounced."}

  - name: dead nodes are not a failing cluster
    interval: 1m
    input_series:
      - {series: 'drainbot_probes_total{cluster="a", host="node", outcome="unreachable"}', values: 0+50x30}
      - {series: 'drainbot_probes_total{cluster="a", host="login", outcome="ok"}', values: 0+2x30}
      - {series: 'drainbot_probes_total{cluster="b", host="login", outcome="unreachable"}', values: 0+2x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: DrainbotProbesFailing
        exp_alerts:
          - exp_labels: {severity: warning, cluster: b}
            exp_annotations: {summary: Most probes of b get no answer.}

  - name: the first action in doubt counts
    interval: 1m
    input_series:
      - {series: 'drainbot_actions_total{outcome="unknown"}', values: 0x5 1x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: DrainbotActionInDoubt, exp_alerts: []}
      - eval_time: 8m
        alertname: DrainbotActionInDoubt
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "An approved command could not be read back; see drainbot audit, and check the node."}

  - name: the first post that Slack refuses counts
    interval: 1m
    input_series:
      - {series: 'drainbot_announcements_refused_total{outcome="dropped"}', values: 0x5 1x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: DrainbotPostsRefused, exp_alerts: []}
      - eval_time: 8m
        alertname: DrainbotPostsRefused
        exp_alerts:
          - exp_labels: {severity: warning, outcome: dropped}
            exp_annotations: {summary: "Slack refused a post (dropped); see drainbot's log, and run drainbot check."}

  - name: an Alertmanager that restarts is no alarm, and one that stays away is
    interval: 1m
    input_series:
      - {series: 'drainbot_alertmanager_updates_total{outcome="failed"}', values: 0x2 1x17 2+1x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: DrainbotAlertsNotDelivered, exp_alerts: []}
      - eval_time: 35m
        alertname: DrainbotAlertsNotDelivered
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "drainbot cannot update an Alertmanager, so its incidents may page nobody."}
