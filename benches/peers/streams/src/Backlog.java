package peers;

import static java.util.stream.Collectors.toMap;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;

/** What an application has yet to process. The broker is asked nothing while preloaded input remains. */
final class Backlog implements AutoCloseable {
  private final Admin admin;
  private final Map<TopicPartition, Long> inputEnds;
  /** Partitions of repartition and subscription topics. */
  private final List<TopicPartition> internal;
  private final List<TopicPartition> written;

  Backlog(Arguments arguments, List<TopicPartition> consumed) throws Exception {
    admin = Admin.create(Map.of("bootstrap.servers", arguments.brokers(), "enable.metrics.push", false));
    var inputs = Set.of(arguments.input() + "-events", arguments.input() + "-accounts", arguments.input() + "-orders");
    internal = consumed.stream().filter(partition -> !inputs.contains(partition.topic())).toList();
    inputEnds = ends(consumed, IsolationLevel.READ_COMMITTED);
    internal.forEach(inputEnds::remove);
    written = new ArrayList<>(internal);
    for (int number = 0; number < Topologies.PARTITIONS; number++) {
      written.add(new TopicPartition(arguments.output(), number));
    }
  }

  /** {@code committed} is older than the ends read here, so they cover all that its records caused. */
  boolean isCleared(Map<TopicPartition, Long> committed) throws Exception {
    if (inputEnds.keySet().stream().anyMatch(input -> committed.getOrDefault(input, 0L) < inputEnds.get(input))) {
      return false;
    }
    var ends = ends(written, IsolationLevel.READ_UNCOMMITTED);
    // With no transaction open, a partition's last offset is a commit marker, which needs no processing.
    return internal.stream().allMatch(partition -> committed.getOrDefault(partition, 0L) >= ends.get(partition) - 1)
        && ends.equals(ends(written, IsolationLevel.READ_COMMITTED));
  }

  private Map<TopicPartition, Long> ends(Collection<TopicPartition> partitions, IsolationLevel level) throws Exception {
    var request = partitions.stream().collect(toMap(partition -> partition, partition -> OffsetSpec.latest()));
    return admin.listOffsets(request, new ListOffsetsOptions(level)).all().get().entrySet().stream()
        .collect(toMap(Map.Entry::getKey, entry -> entry.getValue().offset()));
  }

  @Override
  public void close() {
    admin.close();
  }
}
