apiVersion: v1
kind: Service
metadata:
  name: {{ include "anteroom.name" . }}
  labels: {{- include "anteroom.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: Local
  {{- end }}
  selector: {{- include "anteroom.selector" . | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
---
# Apart from the fans' Service, so that making that one public never exposes this one.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "anteroom.name" . }}-admin
  labels: {{- include "anteroom.labels" . | nindent 4 }}
spec:
  selector: {{- include "anteroom.selector" . | nindent 4 }}
  ports:
    - { name: admin, port: 9090, targetPort: admin }
