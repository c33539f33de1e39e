apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agentq
labels:
  - pairs:
      app.kubernetes.io/name: agentq
    includeSelectors: true
resources:
  - ../../../config
  - redis.yaml
  - worker.yaml
  - api.yaml
  - flower.yaml
patches:
  - path: every-deployment.yaml
    target:
      kind: Deployment
images:
  # Set it with `kustomize edit set image agentq=YOUR_IMAGE:TAG`.
  - name: agentq
    newTag: 0.2.0
