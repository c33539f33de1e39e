# The base, with workers that follow the backlog. The cluster needs KEDA 2.14 or later.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agentq
resources:
  - ../base
  - scaling.yaml
