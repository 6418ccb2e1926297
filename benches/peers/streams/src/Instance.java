package peers;

import java.time.Duration;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.CloseOptions.GroupMembershipOperation;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;

/** One life of a Kafka Streams application. */
final class Instance implements AutoCloseable {
  private static final int POLL_MS = 100;

  private final Arguments arguments;
  private final Clients clients = new Clients();
  private final Semaphore stateChanges = new Semaphore(0);
  private final KafkaStreams streams;

  Instance(Arguments arguments) {
    this.arguments = arguments;
    streams = new KafkaStreams(Topologies.of(arguments), Settings.of(arguments), clients);
    streams.setStateListener((next, previous) -> stateChanges.release());
    streams.setUncaughtExceptionHandler(failure -> {
      Harness.fail(failure);
      return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
    });
  }

  /** Processes all the input that there is. */
  void drain(Harness harness) throws Exception {
    start();
    var partitions = streams.metadataForLocalThreads().stream()
        .flatMap(thread -> thread.activeTasks().stream())
        .flatMap(task -> task.topicPartitions().stream())
        .toList();
    try (var backlog = new Backlog(arguments, partitions)) {
      harness.started();
      clients.release();
      do {
        Thread.sleep(POLL_MS);
      } while (!backlog.isCleared(clients.committed()));
      harness.finished();
    }
  }

  /** Returns once running, and leaves the threads to process input as it comes. */
  void follow(Harness harness) throws InterruptedException {
    start();
    harness.started();
    clients.release();
  }

  /** Rebuilds the state from its changelog, and processes nothing. */
  void restore(Harness harness) throws InterruptedException {
    var restoration = new Restoration(harness);
    streams.setGlobalStateRestoreListener(restoration);
    start();
    if (restoration.records() == 0) throw new IllegalStateException(arguments.application() + " has nothing to restore");
    harness.finished();
  }

  /** Waits for every thread to have its tasks, since a thread that joins late causes a second rebalance. */
  private void start() throws InterruptedException {
    streams.start();
    while (streams.state() != KafkaStreams.State.RUNNING
        || streams.metadataForLocalThreads().stream().filter(thread -> !thread.activeTasks().isEmpty()).count()
            < Math.min(arguments.threads(), Topologies.PARTITIONS)) {
      if (streams.state().hasStartedOrFinishedShuttingDown()) throw new IllegalStateException("Kafka Streams stopped");
      stateChanges.tryAcquire(POLL_MS, TimeUnit.MILLISECONDS);
    }
  }

  /** Leaves the group, so that the next life need not wait for this one's session to time out. */
  @Override
  public void close() {
    var options = CloseOptions.groupMembershipOperation(GroupMembershipOperation.LEAVE_GROUP);
    if (!streams.close(options.withTimeout(Duration.ofMinutes(1)))) throw new IllegalStateException("Closing timed out");
  }
}
