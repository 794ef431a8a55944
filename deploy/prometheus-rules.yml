# Example rules for a coordinator scraped as job="eigenwatch". See docs/reference/notifications.md.
#
# The first group repeats what `eigenwatch coordinator --alertmanager URL` sends by itself: use one
# or the other. Keep the second group either way, since a coordinator cannot report its own silence.
groups:
  - name: eigenwatch-fleet
    rules:
      - alert: EigenwatchIncident
        expr: eigenwatch_firing_incidents{cause!~"threshold|missing|stalled"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.watch }} has an open incident (cause: {{ $labels.cause }})"

      - alert: EigenwatchThreshold
        expr: eigenwatch_firing_incidents{cause="threshold"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.watch }} is past its threshold"

      - alert: EigenwatchNodeMissing
        expr: eigenwatch_firing_incidents{cause="missing"} > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} is missing; the promise covers the other nodes"

      - alert: EigenwatchNodeStalled
        expr: eigenwatch_firing_incidents{cause="stalled"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} gets no complete rows, so its window has stopped moving"

  - name: eigenwatch-itself
    rules:
      - alert: EigenwatchDown
        expr: absent(eigenwatch_active{job="eigenwatch"} == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No coordinator is active, so nothing is being reported

      - alert: EigenwatchNotWatching
        expr: eigenwatch_state{state="warming"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The fleet has been warming up for half an hour

      - alert: EigenwatchReceiverFailing
        expr: eigenwatch_receiver_failing == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Notifications to {{ $labels.receiver }} are waiting to be delivered"

      - alert: EigenwatchNotificationDropped
        expr: increase(eigenwatch_notifications_total{outcome="dropped"}[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.receiver }} kept refusing a notification, and it was skipped"
