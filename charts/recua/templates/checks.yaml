{{- if ne .Release.Namespace "recua-system" }}
{{- fail "Recua runs in the namespace recua-system; add --namespace recua-system --create-namespace" }}
{{- end }}
{{- if and .Values.valkey.install .Values.valkey.url }}
{{- fail "set valkey.install, for a Valkey of Recua's own, or valkey.url, for yours; not both" }}
{{- end }}
{{- if ne (empty .Values.oidc.issuer) (empty .Values.oidc.audience) }}
{{- fail "oidc.issuer and oidc.audience go together; set both" }}
{{- end }}
