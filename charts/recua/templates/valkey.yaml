{{- if .Values.valkey.install }}
{{- $valkey := .Values.valkey }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "recua.metadata" "valkey" | nindent 2 }}
spec:
  serviceName: recua-valkey
  selector:
    matchLabels:
      {{- include "recua.selector" "valkey" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "recua.selector" "valkey" | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "recua.pod" . | nindent 6 }}
      containers:
        - name: valkey
          image: {{ quote $valkey.image }}
          command: [valkey-server, --requirepass, $(PASSWORD), --dir, /data, --appendonly, "yes", --save, ""]
          env:
            # The controller makes this Secret.
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: recua-valkey, key: password}}
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
            periodSeconds: 2
          resources: {{ toJson $valkey.resources }}
          {{- include "recua.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
  {{- if $valkey.storage.size }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $valkey.storage.size }}}}
        {{- with $valkey.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- else }}
      volumes:
        - {name: data, emptyDir: {}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "recua.metadata" "valkey" | nindent 2 }}
spec:
  selector:
    {{- include "recua.selector" "valkey" | nindent 4 }}
  ports:
    - {name: valkey, port: 6379}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "recua.metadata" "valkey" | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "recua.selector" "valkey" | nindent 6 }}
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "recua.selector" "gateway" | nindent 14 }}
{{- end }}
{{- end }}
