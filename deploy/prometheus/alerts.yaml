# Alerts about the bot itself, which cannot report its own silence.
groups:
  - name: drainbot
    rules:
      - alert: DrainbotSilent
        expr: absent(drainbot_slack_connected == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of drainbot is running and connected to Slack.

      - alert: DrainbotLedgerDown
        expr: drainbot_ledger_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis, so it refuses changes and records no incident."

      - alert: DrainbotWatcherBlind
        expr: >-
          min by (cluster) (drainbot_watcher_age_seconds)
          > 3 * max by (cluster) (drainbot_watcher_interval_seconds) + 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The watcher cannot read {{ $labels.cluster }}, so nodes may drop out unannounced.

      - alert: DrainbotProbesFailing
        expr: >-
          sum by (cluster) (rate(drainbot_probes_total{host="login", outcome=~"unreachable|no-reply"}[15m]))
          / sum by (cluster) (rate(drainbot_probes_total{host="login"}[15m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most probes of {{ $labels.cluster }} get no answer.

      - alert: DrainbotActionInDoubt
        expr: sum(increase(drainbot_actions_total{outcome="unknown"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An approved command could not be read back; see drainbot audit, and check the node.

      - alert: DrainbotPostsRefused
        expr: sum by (outcome) (increase(drainbot_announcements_refused_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Slack refused a post ({{ $labels.outcome }}); see drainbot's log, and run drainbot check."

      - alert: DrainbotAlertsNotDelivered
        expr: sum(increase(drainbot_alertmanager_updates_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: drainbot cannot update an Alertmanager, so its incidents may page nobody.
