{{- if .Values.metrics.dashboard.enabled }}
{{- /* Grafana refuses two dashboards with one uid or title, and its sidecar keeps all files in one folder. */}}
{{- $job := include "viewstream.fullname" . }}
{{- $release := printf "%s.%s" .Release.Namespace $job }}
{{- $dashboard := .Files.Get "files/dashboard.json" | mustFromJson }}
{{- $_ := set $dashboard "uid" (printf "viewstream-%s" (sha256sum $release | trunc 16)) }}
{{- $_ = set $dashboard "title" (printf "viewstream / %s / %s" .Release.Namespace $job) }}
{{- range $variable := $dashboard.templating.list }}
{{- with get (dict "namespace" $.Release.Namespace "job" $job) $variable.name }}
{{- $_ = set $variable "current" (dict "text" . "value" .) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $job }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "viewstream.labelsWith" (list . .Values.metrics.dashboard.labels) | nindent 4 }}
data:
  {{ $release }}.json: {{ toJson $dashboard | quote }}
{{- end }}
