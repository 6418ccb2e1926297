package peers;

import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.processor.StateRestoreListener;

/** Tells the harness when the first store begins to restore, and counts what is restored. */
final class Restoration implements StateRestoreListener {
  private final Harness harness;
  private boolean hasStarted;
  private long records;

  Restoration(Harness harness) {
    this.harness = harness;
  }

  synchronized long records() {
    return records;
  }

  @Override
  public synchronized void onRestoreStart(TopicPartition partition, String store, long start, long end) {
    if (!hasStarted) harness.started();
    hasStarted = true;
  }

  @Override
  public void onBatchRestored(TopicPartition partition, String store, long end, long restored) {}

  @Override
  public synchronized void onRestoreEnd(TopicPartition partition, String store, long restored) {
    records += restored;
  }
}
