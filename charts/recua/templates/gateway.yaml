{{- $gateway := .Values.gateway }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "recua.metadata" "gateway" | nindent 2 }}
spec:
  replicas: {{ $gateway.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "recua.selector" "gateway" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "recua.selector" "gateway" | nindent 8 }}
      {{- with $gateway.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: recua-gateway
      terminationGracePeriodSeconds: {{ add (include "recua.seconds" $gateway.shutdownDelay) (include "recua.seconds" $gateway.drainTimeout) 60 }}
      {{- include "recua.pod" . | nindent 6 }}
      {{- include "recua.placement" $gateway | indent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "recua.selector" "gateway" | nindent 14 }}
      containers:
        - name: gateway
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - gateway
            - --auth={{ .Values.auth }}
            - {{ print "--namespaces=" (join "," .Values.namespaces) | quote }}
            {{- with .Values.cors.origins }}
            - {{ print "--cors-origins=" (join "," .) | quote }}
            {{- end }}
            - --shutdown-delay={{ $gateway.shutdownDelay }}
            - --valkey-outage={{ .Values.valkey.outage }}
            {{- with ternary "redis://recua-valkey.recua-system.svc:6379" .Values.valkey.url .Values.valkey.install }}
            - {{ print "--valkey-url=" . | quote }}
            {{- end }}
            {{- range $name, $value := .Values.oidc }}
            {{- if and $value $.Values.oidc.issuer }}
            - {{ printf "--oidc-%s=%s" (kebabcase $name) $value | quote }}
            {{- end }}
            {{- end }}
            {{- if $gateway.tlsSecret }}
            - --tls-dir=/etc/recua/tls
            {{- end }}
            {{- range $gateway.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: RECUA_POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- with ternary "recua-valkey" .Values.valkey.passwordSecret .Values.valkey.install }}
            - name: RECUA_VALKEY_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}
            {{- end }}
            {{- if .Values.tracing.endpoint }}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote .Values.tracing.endpoint }}}
            - {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ quote .Values.tracing.protocol }}}
            - {name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio}
            - {name: OTEL_TRACES_SAMPLER_ARG, value: {{ quote .Values.tracing.sampleRatio }}}
            {{- end }}
            {{- range $gateway.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if $gateway.tlsSecret }}
            - {name: https, containerPort: 8443}
            {{- end }}
            - {name: peer, containerPort: 8081}
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson $gateway.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "recua.containerSecurity" . | nindent 10 }}
      {{- with $gateway.tlsSecret }}
          volumeMounts:
            - {name: tls, mountPath: /etc/recua/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ quote . }}}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "recua.metadata" "gateway" | nindent 2 }}
  {{- with $gateway.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $gateway.service.type }}
  selector:
    {{- include "recua.selector" "gateway" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
    {{- if $gateway.tlsSecret }}
    - {name: https, port: 443, targetPort: https, appProtocol: https}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "recua.metadata" "gateway" | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "recua.selector" "gateway" | nindent 6 }}
