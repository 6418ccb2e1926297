apiVersion: v1
kind: Service
metadata:
  name: {{ include "viewstream.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "viewstream.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "viewstream.selectorLabels" . | nindent 4 }}
  ports:
    - name: http
      port: {{ int .Values.service.port }}
      targetPort: http
      {{- if include "viewstream.tlsSecret" . }}
      appProtocol: https
      {{- end }}
    {{- with include "viewstream.postgresPort" . }}
    - name: postgres
      port: {{ . }}
      targetPort: postgres
    {{- end }}
