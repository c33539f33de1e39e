apiVersion: apps/v1
kind: Deployment
metadata:
  name: agentq-flower
spec:
  # Each Flower remembers only the tasks that it has seen itself.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: flower}
  template:
    metadata:
      labels: {app.kubernetes.io/component: flower}
    spec:
      containers:
        - name: agentq
          args: [flower, --host, 0.0.0.0, --port, "5555"]
          env:
            - name: FLOWER_BASIC_AUTH
              valueFrom:
                secretKeyRef: {name: agentq, key: FLOWER_BASIC_AUTH}
          ports:
            - {name: http, containerPort: 5555}
          startupProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthcheck, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: agentq-flower
spec:
  selector: {app.kubernetes.io/component: flower}
  ports:
    - {name: http, port: 5555, targetPort: http}
