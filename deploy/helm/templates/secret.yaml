{{- if not .Values.secret.existing }}
{{- if not .Values.secret.values }}{{ fail "name a Secret in secret.existing, or give secret.values" }}{{ end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "anteroom.name" . }}
  labels: {{- include "anteroom.labels" . | nindent 4 }}
data:
  {{- range $name, $value := .Values.secret.values }}
  {{ $name }}: {{ $value | toString | b64enc | quote }}
  {{- end }}
{{- end }}
