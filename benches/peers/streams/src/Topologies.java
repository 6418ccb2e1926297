package peers;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;

/** The workloads, in the DSL. Values are cut down to what is needed before they are stored or repartitioned. */
final class Topologies {
  /** Of every input and output topic. */
  static final int PARTITIONS = 4;

  private static final Serde<String> TEXT = Serdes.String();
  private static final TimeWindows MINUTES = TimeWindows.ofSizeAndGrace(Duration.ofSeconds(60), Duration.ofSeconds(10));

  private final StreamsBuilder builder = new StreamsBuilder();
  private final String input;

  private Topologies(String input) {
    this.input = input;
  }

  static Topology of(Arguments arguments) {
    var topologies = new Topologies(arguments.input());
    topologies.named(arguments.workload()).to(arguments.output(), Produced.with(TEXT, Serdes.ByteArray()));
    return topologies.builder.build();
  }

  private KStream<String, byte[]> named(String workload) {
    return switch (workload) {
      case "totals", "restore", "live" -> totals("account", events(null).mapValues(Event::amount).groupByKey());
      case "regrouped" -> totals("region", events("region")
          .map((account, event) -> KeyValue.pair(event.label(), event.amount()))
          .groupByKey(Grouped.with(TEXT, Binary.AMOUNT)));
      case "tumbling" -> windowed(MINUTES);
      case "hopping" -> windowed(MINUTES.advanceBy(Duration.ofSeconds(10)));
      // The accounts are older than the events, and a task takes its oldest record first.
      case "enriched" -> events(null).join(tiers(), Json::joined);
      case "foreign-key" -> orders()
          .join(tiers(), Event::label, (order, tier) -> Json.joined(order.label(), order, tier))
          .toStream();
      default -> throw new IllegalArgumentException("Unknown workload: " + workload);
    };
  }

  private static KStream<String, byte[]> totals(String keyName, KGroupedStream<String, Long> amounts) {
    return amounts
        .aggregate(() -> Totals.NONE, (key, amount, totals) -> totals.plus(amount), Materialized.with(TEXT, Binary.TOTALS))
        .toStream()
        .mapValues((key, totals) -> Json.totals(keyName, key, totals));
  }

  private KStream<String, byte[]> windowed(TimeWindows windows) {
    var timed = Consumed.with(TEXT, Json.events(null)).withTimestampExtractor((record, time) -> ((Event) record.value()).at());
    return builder.stream(input + "-events", timed)
        .groupByKey()
        .windowedBy(windows)
        .aggregate(() -> Totals.NONE, (key, event, totals) -> totals.plus(event.amount()), Materialized.with(TEXT, Binary.TOTALS))
        .toStream()
        .map((key, totals) -> KeyValue.pair(
            key.key() + "@" + key.window().start(), Json.windowTotals(key.key(), key.window().start(), totals)));
  }

  private KStream<String, Event> events(String label) {
    return builder.stream(input + "-events", Consumed.with(TEXT, Json.events(label)));
  }

  // `builder.table` would store JSON, to be parsed again at each lookup.
  private KTable<String, String> tiers() {
    return builder.stream(input + "-accounts", Consumed.with(TEXT, Json.tiers())).toTable(Materialized.with(TEXT, TEXT));
  }

  private KTable<String, Event> orders() {
    return builder.stream(input + "-orders", Consumed.with(TEXT, Json.events("account")))
        .toTable(Materialized.with(TEXT, Binary.ORDER));
  }
}
