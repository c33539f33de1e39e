apiVersion: apps/v1
kind: Deployment
metadata:
  name: agentq-worker
spec:
  # No replicas here, so that applying this again does not undo `kubectl scale` or the autoscaler.
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      # drain_seconds, and time to hand back what is left and to exit.
      terminationGracePeriodSeconds: 45
      containers:
        - name: agentq
          args: [worker, -A, workers.app]
          env:
            - name: AGENTQ_HEARTBEAT_FILE
              value: /tmp/heartbeat
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: agentq, key: ANTHROPIC_API_KEY}
          # The file appears once the worker has reached Redis. It stays fresh through an outage of Redis,
          # since a restart would then lose the replies that the worker is waiting to commit.
          startupProbe:
            exec: &heartbeat
              command: [sh, -c, find /tmp/heartbeat -mmin -2 | grep -q .]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            exec: *heartbeat
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
