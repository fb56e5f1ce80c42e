# Start this in two terminals:
#   soloist run examples/trpc/trpc_go.yaml --handlers examples/trpc/handlers.js --timezone Asia/Shanghai
server:
  app: billing
  server: timers
  service:
    - name: trpc.billing.timers.Api # not a timer, so it is passed over
      network: tcp
      protocol: trpc
      port: 8000
    - name: trpc.billing.timers.Report # 每天 14:00，只在一个节点上运行
      network: "0 0 14 * * * ?startAtOnce=0&scheduler=schedulerA"
      protocol: timer
      timeout: 1000
    - name: trpc.billing.timers.Settle # every two seconds, on one node
      network: "*/2 * * * * *?scheduler=schedulerB&holdTime=1"
      protocol: timer
      timeout: 1000
    - name: trpc.billing.timers.RefreshCache # no scheduler, so on every node
      network: "*/2 * * * * *"
      protocol: timer
