# yaml-language-server: $schema=../../soloist.schema.json
#
# Start this in two terminals:  soloist run examples/yaml/soloist.yaml
cluster: ${CLUSTER:billing}

jobs:
  report:
    cron: "0 14 * * *"
    timezone: Asia/Shanghai
    command: echo "report $SOLOIST_RUN_ID"
    timeout: 10m
  poll:
    every: 2s
    module: ./poll.js

roles:
  bridge:
    command: echo "bridge led by $SOLOIST_NODE with token $SOLOIST_TOKEN"; exec sleep 86400
