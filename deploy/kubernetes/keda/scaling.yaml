apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: agentq-worker
spec:
  scaleTargetRef:
    name: agentq-worker
  # 0 works too, once a worker has published its agents: a due timer counts as backlog, and wakes one.
  minReplicaCount: 1
  # Past the model's rate limit, more workers only wait.
  maxReplicaCount: 20
  pollingInterval: 10
  triggers:
    # KEDA's Redis scaler reads one list, and would miss the other priorities, due timers and running steps.
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: http://agentq-api.agentq.svc:8000/metrics
        format: prometheus
        valueLocation: agentq_backlog
        # Steps for each worker: three quarters of its concurrency.
        targetValue: "24"
        authMode: bearer
      authenticationRef:
        name: agentq-api
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: agentq-api
spec:
  secretTargetRef:
    - {parameter: token, name: agentq, key: AGENTQ_API_TOKEN}
