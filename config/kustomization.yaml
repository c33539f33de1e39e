# Lets deploy/kubernetes use redis.conf, since kustomize reads no plain file from outside its own folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: agentq-redis
    files: [redis.conf]
