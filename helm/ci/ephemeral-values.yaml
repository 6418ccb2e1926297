# One pod with no volume, no token, no PostgreSQL port and no limits, and a topology that is kept outside the chart.
image:
  repository: viewstream
existingConfigMap: topology
replicaCount: 1
standbys: 0
kafka:
  brokers: kafka:9092
auth:
  enabled: false
  allowedHosts: [views.example.com, "*.views.example.org"]
postgres:
  enabled: false
persistence:
  enabled: false
podDisruptionBudget:
  enabled: false
resources:
  requests: null
  limits: null
extraEnv:
  - {name: STAGE, value: ephemeral}
