{{- if .Values.metrics.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "viewstream.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "viewstream.labelsWith" (list . .Values.metrics.serviceMonitor.labels) | nindent 4 }}
spec:
  # Only the headless Service, or each pod would be scraped twice.
  selector:
    matchLabels:
      {{- include "viewstream.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: peers
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.metrics.serviceMonitor.interval }}
      {{- if include "viewstream.tlsSecret" . }}
      scheme: https
      tlsConfig:
        # Pods are scraped by their addresses, which no certificate has.
        serverName: {{ include "viewstream.fullname" . }}.{{ .Release.Namespace }}.svc
        {{- with include "viewstream.caSecret" . }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
        {{- end }}
      {{- end }}
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ include "viewstream.fullname" . }}
        # A pod's name outlasts its address, so its series and alerts go on over a restart.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
{{- end }}
