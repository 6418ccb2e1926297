package peers;

import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.streams.processor.internals.DefaultKafkaClientSupplier;

/**
 * Kafka's usual clients, with the two hooks that timing needs: no input is fetched before
 * {@link #release}, and committed offsets are known without asking the broker. Neither costs anything
 * per record. {@code KafkaStreams.pause} would not do, as it keeps stateful tasks from starting.
 */
final class Clients extends DefaultKafkaClientSupplier {
  private final Map<TopicPartition, Long> committed = new ConcurrentHashMap<>();
  private volatile boolean isReleased;

  void release() {
    isReleased = true;
  }

  Map<TopicPartition, Long> committed() {
    return Map.copyOf(committed);
  }

  @Override
  public Consumer<byte[], byte[]> getConsumer(Map<String, Object> config) {
    return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer()) {
      @Override
      public ConsumerRecords<byte[], byte[]> poll(Duration timeout) {
        if (isReleased) return super.poll(timeout);
        var held = new HashSet<>(assignment());
        held.removeAll(paused());
        pause(held);
        var none = super.poll(timeout);
        held.retainAll(assignment());
        resume(held);
        return none;
      }
    };
  }

  @Override
  public Producer<byte[], byte[]> getProducer(Map<String, Object> config) {
    return new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer()) {
      private Map<TopicPartition, OffsetAndMetadata> pending = Map.of();

      @Override
      public void sendOffsetsToTransaction(Map<TopicPartition, OffsetAndMetadata> offsets, ConsumerGroupMetadata group) {
        super.sendOffsetsToTransaction(offsets, group);
        pending = new HashMap<>(offsets);
      }

      @Override
      public void commitTransaction() {
        super.commitTransaction();
        pending.forEach((partition, next) -> committed.put(partition, next.offset()));
      }
    };
  }
}
