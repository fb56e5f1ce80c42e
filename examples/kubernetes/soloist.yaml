store: ${SOLOIST_STORE:kubernetes://} # Leases in the pod's own namespace
cluster: billing
jobs:
  invoices:
    cron: "*/5 * * * *"
    command: echo "invoices for $SOLOIST_SCHEDULED_AT on $SOLOIST_NODE"
  reminders:
    every: 2s
    command: echo "reminders for $SOLOIST_SCHEDULED_AT on $SOLOIST_NODE"
