apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "anteroom.name" . }}
  labels: {{- include "anteroom.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: {{- include "anteroom.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "anteroom.labels" . | nindent 8 }}
      annotations:
        # A new file or secret rolls the pods.
        checksum/config: {{ print (include "anteroom.config" .) (toJson .Values.secret) | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 10 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "anteroom.selector" $ | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: anteroom
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          envFrom:
            - secretRef: { name: {{ .Values.secret.existing | default (include "anteroom.name" .) | quote }} }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 9090 }
          # A new pod waits for Redis, and a restart would not help it.
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 2
          # Patient, because restarting a busy gateway puts its load on the others.
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/anteroom, readOnly: true }
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: { name: {{ include "anteroom.name" . }} }
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
