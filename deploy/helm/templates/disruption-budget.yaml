apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "anteroom.name" . }}
  labels: {{- include "anteroom.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "anteroom.selector" . | nindent 6 }}
