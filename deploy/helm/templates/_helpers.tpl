{{- define "anteroom.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- /* Leaves room for "-admin" within a Service's 63 characters. */ -}}
{{- $name | trunc 57 | trimSuffix "-" -}}
{{- end }}

{{- define "anteroom.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "anteroom.labels" -}}
{{ include "anteroom.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The user's file, with what the pod's ports, probes and grace period rely on. */ -}}
{{- define "anteroom.config" -}}
{{- $file := .Values.config | required "give the gateway's file with --set-file config=anteroom.toml" | fromToml -}}
{{- with $file.Error }}{{ fail (print "config is not TOML: " .) }}{{ end -}}
{{- if not $file.redis }}{{ fail "config needs a [redis] section: the pods share their state there" }}{{ end -}}
{{- $server := dict "drain_delay" (print .Values.drain.delaySeconds "s") "drain_timeout" (print .Values.drain.timeoutSeconds "s") -}}
{{- $pod := dict "listen" "0.0.0.0:8080" "workers" (int .Values.workers) "admin" (dict "listen" "0.0.0.0:9090") "server" $server -}}
{{- mergeOverwrite $file $pod | toToml -}}
{{- end }}
