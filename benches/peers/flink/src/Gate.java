package peers;

import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.consumer.ConsumerInterceptor;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;

/** Holds each source's first poll back until the whole job is deployed. Kafka's consumer makes the instances. */
public final class Gate implements ConsumerInterceptor<byte[], byte[]> {
  private static volatile CountDownLatch opening;
  private static volatile boolean isReached;

  static void shut() {
    opening = new CountDownLatch(1);
    isReached = false;
  }

  static void open() {
    opening.countDown();
  }

  static boolean isReached() {
    return isReached;
  }

  @Override
  public ConsumerRecords<byte[], byte[]> onConsume(ConsumerRecords<byte[], byte[]> records) {
    isReached = true;
    try {
      opening.await();
    } catch (InterruptedException interruption) {
      Thread.currentThread().interrupt();
    }
    return records;
  }

  @Override
  public void onCommit(Map<TopicPartition, OffsetAndMetadata> offsets) {}

  @Override
  public void configure(Map<String, ?> settings) {}

  @Override
  public void close() {}
}
