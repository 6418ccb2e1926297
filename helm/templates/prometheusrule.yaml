{{- if .Values.metrics.prometheusRule.enabled }}
{{- $scope := printf "namespace=%q, job=%q" .Release.Namespace (include "viewstream.fullname" .) }}
{{- $group := first (.Files.Get "files/alerts.yaml" | replace "job=\"viewstream\"" $scope | fromYaml).groups }}
{{- $overrides := .Values.metrics.prometheusRule.overrides | default dict }}
{{- $rules := list }}
{{- range $group.rules }}
{{- $override := get $overrides .alert | default dict }}
{{- if dig "enabled" true $override }}
{{- $rules = append $rules (mergeOverwrite . (omit $override "enabled")) }}
{{- end }}
{{- $overrides = omit $overrides .alert }}
{{- end }}
{{- with keys $overrides }}
{{- fail (printf "metrics.prometheusRule.overrides: there is no alert %s" (first .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "viewstream.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "viewstream.labelsWith" (list . .Values.metrics.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    - name: {{ $group.name }}
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
