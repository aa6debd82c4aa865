# A HorizontalPodAutoscaler drives the /scale subresource of the Model "qwen". Leave autoscaling out of the Model, and
# replicas too, so that applying it again does not undo the HPA's choice.
#
# It needs an external metric with the requests at all gateways. For prometheus-adapter:
#
#   externalRules:
#     - seriesQuery: recua_requests_running
#       resources: {overrides: {model_namespace: {resource: namespace}}}
#       name: {as: recua_requests_in_flight}
#       metricsQuery: sum(recua_requests_running{<<.LabelMatchers>>} + recua_requests_queued{<<.LabelMatchers>>})
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: qwen}
spec:
  scaleTargetRef: {apiVersion: recua.dev/v1alpha1, kind: Model, name: qwen}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: External
      external:
        metric: {name: recua_requests_in_flight, selector: {matchLabels: {model: qwen}}}
        target: {type: AverageValue, averageValue: "16"}
