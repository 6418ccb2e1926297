{{/*
Settings go in the environment and not in arguments, so that `kubectl exec POD -- viewstream query ...`
has them too.
*/}}
{{- define "viewstream.environment" -}}
{{- $given := dict }}
{{- range .Values.extraEnv }}
{{- $_ := set $given .name true }}
{{- end }}
{{- /* $(NAME) sees only the variables before it. And server-side apply refuses a name that comes twice. */}}
{{- $all := list }}
{{- if not (hasKey $given "POD_NAME") }}
{{- $all = list (dict "name" "POD_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) }}
{{- end }}
{{- $all = concat $all (.Values.extraEnv | default list) }}
{{- range (include "viewstream.settings" . | fromYamlArray) }}
{{- if not (hasKey $given .name) }}
{{- $all = append $all . }}
{{- end }}
{{- end }}
{{- toYaml $all }}
{{- end }}

{{- define "viewstream.settings" -}}
{{- $limits := .Values.resources.limits | default dict }}
{{- $requests := .Values.resources.requests | default dict }}
{{- $address := printf "$(POD_NAME).%s.%s.svc:8080" (include "viewstream.headlessName" .) .Release.Namespace }}
- name: VIEWSTREAM_LISTEN
  value: 0.0.0.0:8080
{{- if include "viewstream.postgresPort" . }}
- name: VIEWSTREAM_PG_LISTEN
  value: 0.0.0.0:5432
{{- end }}
- name: VIEWSTREAM_ADVERTISE
  value: {{ $address }}
- name: VIEWSTREAM_STATE_DIR
  value: /var/lib/viewstream
- name: VIEWSTREAM_STANDBYS
  value: {{ .Values.standbys | int | quote }}
{{- if .Values.acceptOldResults }}
- name: VIEWSTREAM_ACCEPT_OLD_RESULTS
  value: "true"
{{- end }}
{{- with $limits.memory | default $requests.memory }}
- name: VIEWSTREAM_MEMORY
  value: {{ include "viewstream.memory" . }}
{{- end }}
{{- /* With no limit, viewstream would count the node's cores. Kubernetes rounds this up to a whole one. */}}
{{- if or $limits.cpu $requests.cpu }}
- name: VIEWSTREAM_THREADS
  valueFrom:
    resourceFieldRef:
      resource: {{ empty $limits.cpu | ternary "requests.cpu" "limits.cpu" }}
      divisor: "1"
{{- end }}

{{- with .Values.query }}
{{- with .memory }}
- name: VIEWSTREAM_QUERY_MEMORY
  value: {{ quote . }}
{{- end }}
{{- with .timeout }}
- name: VIEWSTREAM_QUERY_TIMEOUT
  value: {{ quote . }}
{{- end }}
{{- end }}

{{- with .Values.connections }}
{{- $lines := list }}
{{- range $name, $secret := . }}
{{- $variable := printf "CONNECTION_URL_%d" (len $lines) }}
{{- $lines = append $lines (printf "%s=$(%s)" $name $variable) }}
- name: {{ $variable }}
  valueFrom:
    secretKeyRef: {name: {{ quote $secret.existingSecret }}, key: {{ $secret.key | default "url" | quote }}}
{{- end }}
- name: VIEWSTREAM_CONNECTION
  value: {{ join "\n" $lines | quote }}
{{- end }}

{{- with .Values.kafka }}
- name: VIEWSTREAM_BROKERS
  value: {{ required "kafka.brokers is required" .brokers | quote }}
{{- with .replicationFactor }}
- name: VIEWSTREAM_REPLICATION_FACTOR
  value: {{ int . | quote }}
{{- end }}
{{- with .properties }}
{{- $lines := list }}
{{- range $key, $value := . }}
{{- /* Printed plainly, a million would be 1e+06. */}}
{{- $lines = append $lines (printf "%s=%s" $key (kindIs "string" $value | ternary $value (toJson $value))) }}
{{- end }}
- name: VIEWSTREAM_X
  value: {{ join "\n" $lines | quote }}
{{- end }}
{{- if .existingSecret }}
- name: VIEWSTREAM_KAFKA_CONFIG
  value: /etc/viewstream/kafka/kafka.properties
{{- end }}
{{- end }}

{{- with .Values.schemaRegistry }}
{{- if .url }}
- name: VIEWSTREAM_SCHEMA_REGISTRY
  value: {{ .url | quote }}
{{- else if or .existingSecret .caSecret }}
{{- fail "schemaRegistry has a Secret but no url" }}
{{- end }}
{{- with .existingSecret }}
- name: REGISTRY_USERNAME
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: username}
- name: REGISTRY_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: password}
- name: VIEWSTREAM_SCHEMA_REGISTRY_AUTH
  value: $(REGISTRY_USERNAME):$(REGISTRY_PASSWORD)
{{- end }}
{{- if .caSecret }}
- name: VIEWSTREAM_SCHEMA_REGISTRY_CA
  value: /etc/viewstream/registry/ca.crt
{{- end }}
{{- end }}

{{- if include "viewstream.tlsSecret" . }}
- name: VIEWSTREAM_TLS_CERT
  value: /etc/viewstream/tls/tls.crt
- name: VIEWSTREAM_TLS_KEY
  value: /etc/viewstream/tls/tls.key
{{- /* For commands in the pod, since the certificate need not name 127.0.0.1. */}}
- name: VIEWSTREAM_URL
  value: https://{{ $address }}
{{- end }}
{{- if include "viewstream.caSecret" . }}
- name: VIEWSTREAM_TLS_CA
  value: /etc/viewstream/tls/ca.crt
{{- end }}

{{- if .Values.auth.enabled }}
{{- $hasTls := include "viewstream.tlsSecret" . }}
{{- $hasExternalTls := dig "external" false (.Values.tls | default dict) }}
- name: VIEWSTREAM_TOKEN
  valueFrom:
    secretKeyRef:
      name: {{ required "give auth.existingSecret, or set auth.enabled=false" .Values.auth.existingSecret | quote }}
      key: token
{{- if .Values.auth.accessSecret }}
- name: VIEWSTREAM_ACCESS
  value: /etc/viewstream/access/access.yaml
{{- if not (or $hasTls $hasExternalTls) }}
{{- fail "auth.accessSecret needs tls.existingSecret, or tls.external=true" }}
{{- end }}
{{- end }}
{{- if and $hasExternalTls (not $hasTls) }}
- name: VIEWSTREAM_NO_TLS
  value: "true"
{{- end }}
{{- else if .Values.auth.accessSecret }}
{{- fail "auth.accessSecret needs auth.enabled" }}
{{- else }}
- name: VIEWSTREAM_NO_AUTH
  value: "true"
- name: VIEWSTREAM_ALLOWED_HOSTS
  value: {{ include "viewstream.allowedHosts" . | quote }}
{{- end }}
{{- end }}

{{/* Each way that a client in the cluster can write the name of a Service or a pod, and then the user's names. */}}
{{- define "viewstream.allowedHosts" -}}
{{- $namespace := .Release.Namespace }}
{{- /* Under --reuse-values, a release may lack either value. */}}
{{- $domain := .Values.clusterDomain | default "cluster.local" }}
{{- $headless := include "viewstream.headlessName" . }}
{{- $hosts := list }}
{{- range list (include "viewstream.fullname" .) $headless (printf "*.%s" $headless) }}
{{- $service := printf "%s.%s.svc" . $namespace }}
{{- $hosts = concat $hosts (list . (printf "%s.%s" . $namespace) $service (printf "%s.%s" $service $domain)) }}
{{- end }}
{{- concat $hosts (.Values.auth.allowedHosts | default list) | join "," }}
{{- end }}

{{/*
--memory for a container of this size. It is a budget and not a cap, so 128 MiB is set aside for the
program, and a quarter of the rest for responses and for the page cache, which the limit counts too.
*/}}
{{- define "viewstream.memory" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) }}
{{- $mebibytes := divf (mulf (toString . | trimSuffix $unit) (get $units $unit)) 1048576 | int }}
{{- if lt $mebibytes 256 }}
{{- fail (printf "resources: memory is %v, and viewstream needs at least 256Mi" .) }}
{{- end }}
{{- div (mul (sub $mebibytes 128) 3) 4 }}MiB
{{- end }}
