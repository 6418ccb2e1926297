{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "viewstream.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "viewstream.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  # A pod that keeps failing must not block a node's drain, and a restore goes on from where it stopped.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "viewstream.selectorLabels" . | nindent 6 }}
{{- end }}
