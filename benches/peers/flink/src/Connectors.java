package peers;

import java.util.Map;

/** The WITH clauses that queries name as ${person}, ${auction}, ${bid}, ${append} and ${upsert}. */
final class Connectors {
  static Map<String, String> of(Arguments arguments) {
    return Map.of(
        "person", source(arguments, "person"),
        "auction", source(arguments, "auction"),
        "bid", source(arguments, "bid"),
        "append", sink(arguments) + ", 'connector' = 'kafka'",
        "upsert", sink(arguments) + """
            , 'connector' = 'upsert-kafka',
            'key.format' = 'json',
            'sink.buffer-flush.max-rows' = '100000',
            'sink.buffer-flush.interval' = '%d ms'
            """.formatted(arguments.commitMs()));
  }

  private static String source(Arguments arguments, String table) {
    return """
        'connector' = 'kafka',
        'topic' = '%s',
        'format' = 'json',
        'scan.startup.mode' = 'earliest-offset',
        'scan.bounded.mode' = 'latest-offset',
        'properties.bootstrap.servers' = '%s',
        'properties.interceptor.classes' = 'peers.Gate',
        'properties.isolation.level' = 'read_committed',
        'properties.commit.offsets.on.checkpoint' = 'false',
        'properties.max.poll.records' = '2000',
        'properties.max.partition.fetch.bytes' = '4194304',
        'properties.receive.buffer.bytes' = '1048576',
        'properties.fetch.max.wait.ms' = '50',
        'properties.check.crcs' = 'false',
        'properties.register.consumer.metrics' = 'false',
        'properties.enable.metrics.push' = 'false'
        """.formatted(arguments.input() + "-" + table, arguments.brokers());
  }

  private static String sink(Arguments arguments) {
    return """
        'topic' = '%s',
        'value.format' = 'json',
        'value.json.timestamp-format.standard' = 'ISO-8601',
        'sink.delivery-guarantee' = 'exactly-once',
        'sink.transactional-id-prefix' = '%s',
        'sink.transaction-naming-strategy' = 'POOLING',
        'properties.bootstrap.servers' = '%s',
        'properties.transaction.timeout.ms' = '600000',
        'properties.compression.type' = 'lz4',
        'properties.batch.size' = '262144',
        'properties.linger.ms' = '100',
        'properties.send.buffer.bytes' = '1048576',
        'properties.retry.backoff.ms' = '5',
        'properties.register.producer.metrics' = 'false',
        'properties.enable.metrics.push' = 'false'
        """.formatted(arguments.output(), arguments.application(), arguments.brokers());
  }
}
