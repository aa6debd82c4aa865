{{- with .Values.ingress }}
{{- if .enabled }}
{{- /* ingress-nginx would otherwise buffer streams, cut them after a minute, and refuse bodies above 1 MiB. */}}
{{- $streaming := dict
  "nginx.ingress.kubernetes.io/proxy-buffering" "off"
  "nginx.ingress.kubernetes.io/proxy-read-timeout" "3600"
  "nginx.ingress.kubernetes.io/proxy-body-size" "64m" }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "recua.metadata" "gateway" | nindent 2 }}
  annotations: {{ merge (dict) .annotations $streaming | toJson }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - secretName: {{ quote .tlsSecret }}
      hosts: {{ list .host | compact | toJson }}
  {{- end }}
  rules:
    - http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: recua-gateway, port: {name: http}}}
      {{- with .host }}
      host: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
