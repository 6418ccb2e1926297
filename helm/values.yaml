image:
  # Required, unless this chart came from a release, which names its own image.
  repository: ""
  # By default the chart's appVersion. It may end in @sha256:...
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The topology file, as text: --set-file topology=shop.yaml
topology: ""
# Or a ConfigMap that holds it under the key topology.yaml.
existingConfigMap: ""

replicaCount: 2
# Warm copies of each task on other pods. With none, a task that moves is unreadable until it is restored.
standbys: 1
# For one upgrade of viewstream: let views keep what a function gave before it was corrected, if a rebuild would lose history.
acceptOldResults: false

kafka:
  # Required. Bootstrap servers, separated by commas.
  brokers: ""
  # For the topics that viewstream creates. By default the broker's.
  replicationFactor: null
  # librdkafka properties that are no secret. $(NAME) is a variable of extraEnv.
  properties: {}
  # A Secret with more properties under the key kafka.properties. Its other keys, such as
  # certificates, appear as files in /etc/viewstream/kafka.
  existingSecret: ""

schemaRegistry:
  url: ""
  # A Secret with the keys username and password.
  existingSecret: ""
  # A Secret with the key ca.crt: certificates to trust beside the system's.
  caSecret: ""

auth:
  # false lets anyone who reaches a pod read the views and append to journals.
  enabled: true
  # Required while enabled. A Secret with the key token: HTTP's bearer token, and the PostgreSQL port's password.
  existingSecret: ""
  # A Secret with the key access.yaml: more tokens, each limited to some views and journals.
  accessSecret: ""
  # While not enabled, a request for an unknown host name gets 403. The Services' and the pods' names are
  # known. List any others, such as an ingress's, without ports: views.example.com, "*.example.com", or "*" for all.
  allowedHosts: []

# TLS on both ports, and between the pods.
tls:
  # A Secret with the keys tls.crt and tls.key. The certificate needs the names FULLNAME.NAMESPACE.svc and
  # *.FULLNAME-headless.NAMESPACE.svc, and any other that clients use.
  existingSecret: ""
  # Whether it also has ca.crt, by which the pods and Prometheus check the certificate.
  # With false, their systems must trust its issuer.
  hasCa: true
  # Whether something else, such as a service mesh, encrypts the pods' traffic. auth.accessSecret then needs no certificate.
  external: false

# The PostgreSQL protocol, for psql, drivers and dashboards.
postgres:
  enabled: true
  # The Service's port. Pods listen on 5432.
  port: 5432

# Limits on ad hoc SQL, such as 128MiB and 30s. By default viewstream's own.
query:
  memory: ""
  timeout: ""

# The databases that the topology's sinks name. Each has its URL in a Secret, by default under the key url:
#   shop: {existingSecret: shop-database, key: uri}
connections: {}

# A CronJob that runs `viewstream backup`. Each job gets a folder with its own name, and none is ever deleted.
backup:
  # As for cron, such as "0 3 * * *". With none, there is no CronJob.
  schedule: ""
  # s3://BUCKET/PREFIX, or a folder on existingClaim.
  to: ""
  # For s3://, a Secret whose keys become variables: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, AWS_ENDPOINT.
  existingSecret: ""
  existingClaim: ""
  # A job that takes longer is ended, and counts as failed.
  deadlineSeconds: 21600
  resources:
    requests:
      cpu: 500m
      memory: 512Mi
    limits:
      memory: 512Mi

# --memory and --threads follow the limits, or the requests where there is no limit.
resources:
  requests:
    cpu: 1
    memory: 1Gi
  limits:
    memory: 1Gi

# Kubernetes refuses to change these in an existing StatefulSet.
persistence:
  # With false, a pod that is replaced restores all its state from Kafka.
  enabled: true
  size: 10Gi
  # By default the cluster's.
  storageClass: ""

service:
  type: ClusterIP
  # For HTTP.
  port: 8080
  annotations: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

metrics:
  # Needs the Prometheus Operator.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  # Needs the Prometheus Operator. The rules are in files/alerts.yaml.
  prometheusRule:
    enabled: false
    labels: {}
    # Fields to merge into an alert, by its name; `enabled: false` leaves it out.
    #   ViewstreamLagging: {for: 30m, labels: {severity: critical}}
    overrides: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Each flag of `viewstream run` has a VIEWSTREAM_* variable. One given here replaces the chart's.
# The topology's ${NAME} reads these too.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

nameOverride: ""
fullnameOverride: ""
# The end of the Services' full names, which pods answer to while auth is not enabled.
clusterDomain: cluster.local
podAnnotations: {}
podLabels: {}
# viewstream never calls the Kubernetes API, so no token is mounted.
serviceAccountName: ""
priorityClassName: ""
# Time to commit and hand over. The first 5 seconds let the Service stop sending requests.
terminationGracePeriodSeconds: 60
nodeSelector: {}
tolerations: []
# By default the pods prefer different nodes.
affinity: {}
topologySpreadConstraints: []

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# /healthz fails only when a thread has hung for ten minutes. Kafka, a disk, a restore or too many
# connections never get a pod killed. With TLS, the chart gives each probe of the port http the scheme HTTPS.
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
# /readyz asks only about the pod's own tasks, so it never waits for a pod that a rollout has yet to reach.
# With more than one replica, initialDelaySeconds is raised to at least 30, which paces a rollout. For
# that, a probe that is set to null is replaced by one of /healthz.
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 3
  failureThreshold: 3
