# A Service of its own keeps the metrics off a load balancer.
apiVersion: v1
kind: Service
metadata:
  {{- include "recua.metadata" "metrics" | nindent 2 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: recua
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: recua
  namespace: recua-system
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels:
      {{- include "recua.selector" "metrics" | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # The label "namespace" is the Model's, not that of Recua's pods.
      honorLabels: true
{{- end }}
