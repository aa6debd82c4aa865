# KEDA drives the /scale subresource of the Model "qwen" from the gateways' metrics. Leave autoscaling out of the Model,
# and replicas too, so that applying it again does not undo KEDA's choice.
#
# Keep minReplicaCount above 0: requests are held for a Model at zero only under Recua's own autoscaling.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: qwen}
spec:
  scaleTargetRef: {apiVersion: recua.dev/v1alpha1, kind: Model, name: qwen}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        threshold: "16"
        query: |
          sum(recua_requests_running{model_namespace="default", model="qwen"}
            + recua_requests_queued{model_namespace="default", model="qwen"})
