apiVersion: v1
kind: Service
metadata:
  name: {{ include "viewstream.headlessName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "viewstream.labels" . | nindent 4 }}
    app.kubernetes.io/component: peers
spec:
  clusterIP: None
  # A pod that restores one task still answers its peers for the others.
  publishNotReadyAddresses: true
  selector:
    {{- include "viewstream.selectorLabels" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
      {{- if include "viewstream.tlsSecret" . }}
      appProtocol: https
      {{- end }}
    {{- if include "viewstream.postgresPort" . }}
    - name: postgres
      port: 5432
      targetPort: postgres
    {{- end }}
