# Add the inner route to your own Alertmanager configuration. See docs/reference/notifications.md.
route:
  receiver: on-call
  routes:
    - matchers: ['alertname=~"Eigenwatch.*"']
      # Each host has an alert of its own, so that a silence on one hides no other. These labels
      # make one page of an incident's alerts, and one of all the missing nodes.
      group_by: [alertname, instance, incident, watch]
      group_wait: 10s
      group_interval: 1m

receivers:
  - name: on-call
