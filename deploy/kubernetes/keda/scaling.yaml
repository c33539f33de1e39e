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
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 300
  # The fleet gets the larger of the two counts.
  triggers:
    # KEDA's Redis scaler reads one list, and would miss the other priorities, due timers and running steps.
    - name: backlog
      type: metrics-api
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
    # A worker in a long step stays up anyway while it drains, so it may as well go on taking work.
    - name: long-steps
      type: metrics-api
      metricType: AverageValue
      metadata:
        url: http://agentq-api.agentq.svc:8000/metrics
        format: prometheus
        valueLocation: agentq_workers_in_long_steps
        targetValue: "1"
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
