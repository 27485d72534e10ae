{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "anteroom.name" . }}
  labels:
    {{- include "anteroom.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  # The alerts and the dashboard look for job="anteroom".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "anteroom.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - { port: admin, interval: 5s }
{{- end }}
