apiVersion: apps/v1
kind: Deployment
metadata:
  name: agentq-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      containers:
        - name: agentq
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          # AGENTQ_FILES_URL and its bucket's credentials, if runs have files. See docs/how-to/deploy.md.
          envFrom:
            - secretRef: {name: agentq-files, optional: true}
          env:
            - name: AGENTQ_API_TOKEN
              valueFrom:
                secretKeyRef: {name: agentq, key: AGENTQ_API_TOKEN}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Not /readyz: an outage of Redis would take every replica out of the service. The ingress would then
          # answer 503, which stops a browser's EventSource for good.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            # Requests keep arriving until the service has dropped the pod.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            # Large bodies and answers wait in /tmp.
            requests: {cpu: 100m, memory: 128Mi, ephemeral-storage: 1Gi}
            # Raise AGENTQ_SERVER_MEMORY_MB with it.
            limits: {memory: 512Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: agentq-api
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 8000, targetPort: http}
