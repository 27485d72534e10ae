apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "anteroom.name" . }}
  labels: {{- include "anteroom.labels" . | nindent 4 }}
data:
  anteroom.toml: | {{- include "anteroom.config" . | nindent 4 }}
