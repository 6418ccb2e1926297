# The README's example, with a Kafka of its own. For trying viewstream: one broker, and no token.
#   docker compose up --detach --wait
#   psql -h 127.0.0.1 -p 5433 -c 'SELECT * FROM sales_by_store'
#   curl http://127.0.0.1:8080/v1/views/sales_by_store/rows/lisbon
name: viewstream

services:
  viewstream:
    build: .
    command: [run, /topologies/sales_per_store.yaml]
    environment:
      VIEWSTREAM_BROKERS: kafka:19092
      VIEWSTREAM_ADVERTISE: viewstream:8080
      VIEWSTREAM_PG_LISTEN: 0.0.0.0:5432
      VIEWSTREAM_NO_AUTH: "true"
      # With no token, a request for any other name but localhost gets 403. Separate more with commas.
      VIEWSTREAM_ALLOWED_HOSTS: viewstream
    # The host may have a PostgreSQL of its own on 5432.
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:5433:5432"]
    volumes:
      - ./topologies:/topologies:ro
      - state:/var/lib/viewstream
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, viewstream, query, sales_by_store, --limit, "1"]
      interval: 5s
      timeout: 35s
      start_period: 1m
    depends_on:
      # Also so that it stops first, and can commit.
      kafka: {condition: service_healthy}
      orders: {condition: service_completed_successfully}

  # Creates the source topic and sends the example orders, the first time only.
  orders:
    image: &kafka-image apache/kafka:4.4.0
    command:
      - bash
      - -euc
      - |
        topics=$$(/opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list)
        if ! echo "$$topics" | grep -qx orders; then
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --topic orders --partitions 4
          /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server kafka:19092 --topic orders </data/orders.jsonl
        fi
    volumes:
      - ./topologies/data:/data:ro
    depends_on:
      kafka: {condition: service_healthy}

  kafka:
    image: *kafka-image
    environment:
      CLUSTER_ID: dmlld3N0cmVhbS1sb2NhbA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # The defaults need three brokers, and without these no transaction can begin.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 30s
      start_period: 1m

volumes:
  kafka:
  state:
