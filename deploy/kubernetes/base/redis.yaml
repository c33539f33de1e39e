apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agentq-redis
spec:
  serviceName: agentq-redis
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/component: redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7-alpine
          command: [redis-server, /etc/redis/redis.conf, --requirepass, $(REDISCLI_AUTH)]
          workingDir: /data
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: agentq, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          # Redis listens while it loads its data, but does not answer a ping.
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/redis}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: agentq-redis}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: agentq-redis
spec:
  selector: {app.kubernetes.io/component: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
