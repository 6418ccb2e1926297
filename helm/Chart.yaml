apiVersion: v2
name: viewstream
description: Streaming materialized views over Kafka. One release runs one topology.
type: application
# Both follow Cargo.toml.
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [kafka, streaming, sql, materialized-view]
annotations:
  licenses: Apache-2.0
