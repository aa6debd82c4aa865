apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "recua.metadata" "controller" | nindent 2 }}
data:
  config.yaml: |
    {{- include "recua.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "recua.metadata" "controller" | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "recua.selector" "controller" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "recua.selector" "controller" | nindent 8 }}
      annotations: {{ merge (dict "recua.dev/config" (include "recua.config" . | sha256sum)) .Values.controller.podAnnotations | toJson }}
    spec:
      serviceAccountName: recua-controller
      {{- include "recua.pod" . | nindent 6 }}
      {{- include "recua.placement" .Values.controller | indent 6 }}
      containers:
        - name: controller
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [controller, --config=/etc/recua/config.yaml]
          {{- with .Values.controller.env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.controller.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "recua.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/recua, readOnly: true}
      volumes:
        - name: config
          configMap: {name: recua-controller}
