{{- define "viewstream.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* At most 52 characters: a StatefulSet adds 11 to make a label's value, and with more it creates no pod. */}}
{{- define "viewstream.fullname" -}}
{{- $name := include "viewstream.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "viewstream.headlessName" -}}
{{ include "viewstream.fullname" . }}-headless
{{- end }}

{{- define "viewstream.selectorLabels" -}}
app.kubernetes.io/name: {{ include "viewstream.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "viewstream.labels" -}}
{{ include "viewstream.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 }}
{{- end }}

{{/* Takes a list of the root context and the labels to add. */}}
{{- define "viewstream.labelsWith" -}}
{{ merge (include "viewstream.labels" (first .) | fromYaml) (last . | default dict) | toYaml }}
{{- end }}

{{/* Each of the next three is empty if what it names is off. Under --reuse-values, a release may lack their values. */}}
{{- define "viewstream.postgresPort" -}}
{{- $postgres := .Values.postgres | default dict }}
{{- if dig "enabled" true $postgres }}
{{- $port := dig "port" 5432 $postgres | int }}
{{- if eq $port (int .Values.service.port) }}
{{- fail "postgres.port and service.port must differ" }}
{{- end }}
{{- $port }}
{{- end }}
{{- end }}

{{- define "viewstream.tlsSecret" -}}
{{ dig "existingSecret" "" (.Values.tls | default dict) }}
{{- end }}

{{- define "viewstream.caSecret" -}}
{{- if dig "hasCa" true (.Values.tls | default dict) }}
{{- include "viewstream.tlsSecret" . }}
{{- end }}
{{- end }}

{{- define "viewstream.scheme" -}}
{{ empty (include "viewstream.tlsSecret" .) | ternary "http" "https" }}
{{- end }}

{{/* `lookup` finds nothing under `helm template`, so there an existing ConfigMap's checksum is constant. */}}
{{- define "viewstream.topologyChecksum" -}}
{{- if eq (empty .Values.topology) (empty .Values.existingConfigMap) }}
{{- fail "give either topology (--set-file topology=FILE) or existingConfigMap" }}
{{- end }}
{{- $text := .Values.topology }}
{{- with .Values.existingConfigMap }}
{{- with lookup "v1" "ConfigMap" $.Release.Namespace . }}
{{- $text = dig "data" "topology.yaml" "" . | required "existingConfigMap has no key topology.yaml" }}
{{- end }}
{{- end }}
{{- sha256sum $text }}
{{- end }}

{{/* Takes a list of the root context and a probe. A kubelet does not check the certificate, so it needs no name. */}}
{{- define "viewstream.probe" -}}
{{- $probe := last . | default dict | deepCopy }}
{{- if and (include "viewstream.tlsSecret" (first .)) $probe.httpGet }}
{{- if has (toString $probe.httpGet.port) (list "http" "8080") }}
{{- $_ := set $probe.httpGet "scheme" "HTTPS" }}
{{- end }}
{{- end }}
{{- toYaml $probe }}
{{- end }}

{{/*
A pod with no tasks is ready at once. The delay gives it time to take some, or to fail, before a rollout
stops the next. minReadySeconds cannot: with Parallel pods, Kubernetes ignores it before 1.34, and from
then on would add it to this. successThreshold could, but would also keep a pod out of the Service for
that long after every failed probe. A lone pod has no next, so a delay would only lengthen its outage.
*/}}
{{- define "viewstream.readinessProbe" -}}
{{- $probe := .Values.readinessProbe | default dict }}
{{- if gt (int .Values.replicaCount) 1 }}
{{- $probe = $probe | default (dict "httpGet" (dict "path" "/healthz" "port" "http")) | deepCopy }}
{{- $_ := set $probe "initialDelaySeconds" (max 30 ($probe.initialDelaySeconds | default 0)) }}
{{- end }}
{{- include "viewstream.probe" (list . $probe) }}
{{- end }}
