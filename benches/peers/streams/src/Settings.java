package peers;

import java.util.Properties;

/** How Kafka Streams is tuned: for records per CPU-second, or for latency in the live workload. */
final class Settings {
  static Properties of(Arguments arguments) {
    long memoryBytes = arguments.memoryMib() << 20;
    var settings = new Properties();
    settings.put("bootstrap.servers", arguments.brokers());
    settings.put("application.id", arguments.application());
    settings.put("state.dir", arguments.state().toString());
    settings.put("num.stream.threads", arguments.threads());
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("commit.interval.ms", arguments.commitMs());
    settings.put("replication.factor", 1);
    settings.put("enable.metrics.push", false);
    settings.put("metric.reporters", "");

    // An entry takes about three times the heap that the cache counts for it.
    settings.put("statestore.cache.max.bytes", memoryBytes / 16);
    settings.put("rocksdb.config.setter", BoundedRocksDb.class);
    settings.put(BoundedRocksDb.MEMORY_BYTES, memoryBytes);

    settings.put("poll.ms", Math.min(arguments.commitMs(), 20));
    // Above a poll's worth, so that a poll does not pause its partition.
    settings.put("buffered.records.per.partition", 10_000);
    settings.put("consumer.max.poll.records", 2_000);
    settings.put("consumer.max.partition.fetch.bytes", 4 << 20);
    settings.put("consumer.receive.buffer.bytes", 1 << 20);
    // A fetch that waits on drained partitions holds up the next one.
    settings.put("consumer.fetch.max.wait.ms", 50);
    // As in librdkafka.
    settings.put("consumer.check.crcs", false);
    settings.put("restore.consumer.max.poll.records", 10_000);

    settings.put("producer.compression.type", "lz4");
    settings.put("producer.batch.size", 256 << 10);
    settings.put("producer.linger.ms", 100);
    settings.put("producer.send.buffer.bytes", 1 << 20);
    settings.put("producer.transaction.timeout.ms", 60_000);
    // A transaction is refused until the markers of the one before are written.
    settings.put("producer.retry.backoff.ms", 5);

    switch (arguments.workload()) {
      case "live" -> {
        // Work that is held back would all fall into the commit, which readers wait for.
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("producer.linger.ms", 5);
        settings.put("producer.retry.backoff.ms", 1);
        settings.put("poll.ms", 1);
      }
      // Restoration does not wait for late threads, so they must get their share soon.
      case "restore" -> settings.put("main.consumer.heartbeat.interval.ms", 200);
      default -> {}
    }
    return settings;
  }
}
