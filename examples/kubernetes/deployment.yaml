apiVersion: v1
kind: ServiceAccount
metadata:
  name: billing
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  replicas: 2
  selector:
    matchLabels: { app: billing }
  template:
    metadata:
      labels: { app: billing }
    spec:
      serviceAccountName: billing
      # Longer than Soloist's shutdownTimeout, so that runs end and jobs are handed over before the kill.
      terminationGracePeriodSeconds: 30
      containers:
        - name: billing
          image: soloist-billing:1
          env:
            - name: SOLOIST_NODE
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          resources:
            requests: { cpu: 50m, memory: 128Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
