# The base, with workers that follow the backlog. The cluster needs KEDA.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agentq
resources:
  - ../base
  - scaling.yaml
