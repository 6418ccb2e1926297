{{- if .Values.topology }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "viewstream.fullname" . }}-topology
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "viewstream.labels" . | nindent 4 }}
data:
  topology.yaml: {{ toJson .Values.topology }}
{{- end }}
