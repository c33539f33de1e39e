# What the workers, the API and Flower share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # These would be variables that begin with AGENTQ_, as settings do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agentq
          image: agentq
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: agentq, key: REDIS_PASSWORD}
            # For a managed Redis, change this and take redis.yaml out of kustomization.yaml.
            - name: AGENTQ_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@agentq-redis:6379/0
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
