# What each node of the demo runs. The times are short, so that there is little to wait for.
ttl: 3s
rebalance: { after: 1s }

# Each run adds a line to a file. That file, not Soloist's own account, is what the demo prints and checks.
x-job: &job
  every: 1s
  command: echo "$SOLOIST_JOB $SOLOIST_SCHEDULED_AT $SOLOIST_NODE $SOLOIST_TOKEN" >> "$LEDGER"

jobs:
  invoice: *job
  report: *job
