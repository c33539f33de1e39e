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
      # The drain below, and time to exit. A pod goes as soon as its own steps have ended.
      terminationGracePeriodSeconds: 3630
      containers:
        - name: agentq
          args: [worker, -A, workers.app]
          # AGENTQ_FILES_URL and its bucket's credentials, if runs have files. See docs/how-to/deploy.md.
          envFrom:
            - secretRef: {name: agentq-files, optional: true}
          env:
            # Kubernetes picks the pods to remove with no regard to their work. So the drain outlasts
            # step_timeout_seconds, and neither scaling in nor a rollout restarts a step.
            - name: AGENTQ_DRAIN_SECONDS
              value: "3610"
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
            terminationGracePeriodSeconds: 45
          livenessProbe:
            exec: *heartbeat
            periodSeconds: 20
            timeoutSeconds: 5
            # A worker that is stuck does not get the long drain.
            terminationGracePeriodSeconds: 45
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
