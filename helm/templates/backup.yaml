{{- with .Values.backup }}
{{- if .schedule }}
{{- $to := required "backup.to is required" .to | trimSuffix "/" }}
{{- if eq (hasPrefix "s3://" $to) (not (empty .existingClaim)) }}
{{- fail "backup.to is either at s3://, or a folder on backup.existingClaim" }}
{{- end }}
{{- $name := printf "%s-backup" (include "viewstream.fullname" $ | trunc 45 | trimSuffix "-") }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "viewstream.labels" $ | nindent 4 }}
spec:
  schedule: {{ quote .schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      # A pod that cannot start never fails, and would keep all later jobs from running.
      activeDeadlineSeconds: {{ .deadlineSeconds | default 21600 | int }}
      template:
        metadata:
          # With the instances' name, the Services and the disruption budget would select these pods too.
          labels:
            {{- $own := dict "app.kubernetes.io/name" $name "app.kubernetes.io/instance" $.Release.Name }}
            {{- merge $own ($.Values.podLabels | default dict) | toYaml | nindent 12 }}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          {{- range $field := list "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" }}
          {{- with get $.Values $field }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          {{- with $.Values.podSecurityContext }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          containers:
            - name: backup
              image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
              imagePullPolicy: {{ $.Values.image.pullPolicy }}
              {{- $folder := empty .existingClaim | ternary $to (printf "/backups/%s" (trimPrefix "/" $to)) }}
              args: [backup, /etc/viewstream/topology/topology.yaml, --to, {{ printf "%s/$(JOB_NAME)" $folder | quote }}]
              env:
                - name: JOB_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
                {{- /* It needs the topology's variables and Kafka's settings, and none of the other secrets. */}}
                {{- $given := list "POD_NAME" "VIEWSTREAM_BROKERS" "VIEWSTREAM_X" "VIEWSTREAM_KAFKA_CONFIG" }}
                {{- range $.Values.extraEnv }}
                {{- $given = append $given .name }}
                {{- end }}
                {{- range include "viewstream.environment" $ | fromYamlArray }}
                {{- if has .name $given }}
                {{- list . | toYaml | nindent 16 }}
                {{- end }}
                {{- end }}
              {{- with .existingSecret }}
              envFrom:
                - secretRef: {name: {{ quote . }}}
              {{- end }}
              {{- with .resources }}
              resources:
                {{- toYaml . | nindent 16 }}
              {{- end }}
              {{- with $.Values.securityContext }}
              securityContext:
                {{- toYaml . | nindent 16 }}
              {{- end }}
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: topology, mountPath: /etc/viewstream/topology, readOnly: true}
                {{- if $.Values.kafka.existingSecret }}
                - {name: kafka, mountPath: /etc/viewstream/kafka, readOnly: true}
                {{- end }}
                {{- if .existingClaim }}
                - {name: backups, mountPath: /backups}
                {{- end }}
                {{- with $.Values.extraVolumeMounts }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
          volumes:
            - name: topology
              configMap:
                name: {{ $.Values.existingConfigMap | default (printf "%s-topology" (include "viewstream.fullname" $)) | quote }}
            {{- with $.Values.kafka.existingSecret }}
            - name: kafka
              secret:
                secretName: {{ quote . }}
            {{- end }}
            {{- with .existingClaim }}
            - name: backups
              persistentVolumeClaim:
                claimName: {{ quote . }}
            {{- end }}
            {{- with $.Values.extraVolumes }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
{{- end }}
{{- end }}
