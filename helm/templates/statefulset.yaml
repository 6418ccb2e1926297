apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "viewstream.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "viewstream.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  serviceName: {{ include "viewstream.headlessName" . }}
  # In order, the first pod would restore every task alone, and a pod that never became ready would
  # block the rollback that mends it. Updates still go one pod at a time, paced by the readiness probe.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "viewstream.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "viewstream.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        checksum/topology: {{ include "viewstream.topologyChecksum" . | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # A Service named viewstream would add variables that start with VIEWSTREAM_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      {{- range $field := list "serviceAccountName" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "viewstream.selectorLabels" . | nindent 20 }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: viewstream
          image: "{{ required "image.repository is required" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, /etc/viewstream/topology/topology.yaml]
          env:
            {{- include "viewstream.environment" . | nindent 12 }}
          ports:
            - name: http
              containerPort: 8080
            {{- if include "viewstream.postgresPort" . }}
            - name: postgres
              containerPort: 5432
            {{- end }}
          {{- range $field := list "startupProbe" "livenessProbe" }}
          {{- with include "viewstream.probe" (list $ (get $.Values $field)) | fromYaml }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          {{- range $field := list "resources" "securityContext" }}
          {{- with get $.Values $field }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          {{- with include "viewstream.readinessProbe" . | fromYaml }}
          readinessProbe:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          lifecycle:
            # viewstream can exit before every node has stopped routing to it.
            preStop:
              sleep:
                seconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: state
              mountPath: /var/lib/viewstream
            - name: tmp
              mountPath: /tmp
            - name: topology
              mountPath: /etc/viewstream/topology
              readOnly: true
            {{- if .Values.kafka.existingSecret }}
            - name: kafka
              mountPath: /etc/viewstream/kafka
              readOnly: true
            {{- end }}
            {{- if .Values.schemaRegistry.caSecret }}
            - name: registry
              mountPath: /etc/viewstream/registry
              readOnly: true
            {{- end }}
            {{- /* Whole directories, since a file that is mounted with subPath never changes. */}}
            {{- if include "viewstream.tlsSecret" . }}
            - name: tls
              mountPath: /etc/viewstream/tls
              readOnly: true
            {{- end }}
            {{- if .Values.auth.accessSecret }}
            - name: access
              mountPath: /etc/viewstream/access
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- if not .Values.persistence.enabled }}
        - name: state
          emptyDir: {}
        {{- end }}
        - name: tmp
          emptyDir: {}
        - name: topology
          configMap:
            name: {{ .Values.existingConfigMap | default (printf "%s-topology" (include "viewstream.fullname" .)) | quote }}
        {{- with .Values.kafka.existingSecret }}
        - name: kafka
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.schemaRegistry.caSecret }}
        - name: registry
          secret:
            secretName: {{ quote . }}
            # Such a Secret often holds a private key too.
            items:
              - {key: ca.crt, path: ca.crt}
        {{- end }}
        {{- with include "viewstream.tlsSecret" . }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.auth.accessSecret }}
        - name: access
          secret:
            secretName: {{ quote . }}
            items:
              - {key: access.yaml, path: access.yaml}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
        # No version among them: a claim template cannot change.
        labels:
          {{- include "viewstream.selectorLabels" . | nindent 10 }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
  {{- end }}
