# Every option, but for the topology, which comes from --set-file.
image:
  repository: viewstream
  tag: test
  pullPolicy: Never
imagePullSecrets:
  - name: pull
kafka:
  brokers: kafka:9092
  replicationFactor: 1
  properties:
    socket.keepalive.enable: true
    socket.receive.buffer.bytes: 2000000
    client.rack: $(STAGE)
  existingSecret: kafka
schemaRegistry:
  url: https://registry:8081
  existingSecret: registry
  caSecret: registry-ca
auth:
  existingSecret: token
  accessSecret: access
tls:
  existingSecret: certificate
postgres:
  port: 5433
backup:
  schedule: "0 3 1 1 *"
  to: s3://bucket/full
  existingSecret: s3
query:
  memory: 64MiB
  timeout: 20s
connections:
  shop: {existingSecret: database}
  spare: {existingSecret: database, key: uri}
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {cpu: 1500m, memory: 0.5Gi}
persistence:
  size: 50Gi
  storageClass: fast
service:
  type: NodePort
  port: 80
  annotations: {team: sales}
podDisruptionBudget:
  maxUnavailable: 25%
metrics:
  serviceMonitor:
    enabled: true
    labels: {release: prometheus}
    interval: 1s
  prometheusRule:
    enabled: true
    labels: {release: prometheus}
    overrides:
      ViewstreamDeadLetters: {labels: {severity: critical}}
      ViewstreamRecovering: {enabled: false}
  dashboard:
    enabled: true
extraEnv:
  - {name: STAGE, value: full}
  - {name: VIEWSTREAM_LOG_FORMAT, value: json}
  - {name: VIEWSTREAM_STATE_DIR, value: /var/lib/viewstream/$(STAGE)}
extraVolumes:
  - {name: scratch, emptyDir: {}}
extraVolumeMounts:
  - {name: scratch, mountPath: /scratch}
podAnnotations: {team: sales}
podLabels: {team: sales}
clusterDomain: cluster.test
serviceAccountName: default
priorityClassName: system-cluster-critical
terminationGracePeriodSeconds: 90
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - {key: dedicated, operator: Exists}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {team: sales}
