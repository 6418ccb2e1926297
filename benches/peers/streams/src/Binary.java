package peers;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.kafka.common.utils.internals.ByteUtils.readVarlong;
import static org.apache.kafka.common.utils.internals.ByteUtils.sizeOfVarlong;
import static org.apache.kafka.common.utils.internals.ByteUtils.writeVarlong;

import java.nio.ByteBuffer;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/** Values in stores, changelogs and repartition topics: variable-length integers, then any text. */
final class Binary {
  private static final byte[] NO_TEXT = {};

  static final Serde<Long> AMOUNT = serde(amount -> pack(NO_TEXT, amount), bytes -> readVarlong(bytes));

  static final Serde<Totals> TOTALS = serde(
      totals -> pack(NO_TEXT, totals.events(), totals.total()),
      bytes -> new Totals(readVarlong(bytes), readVarlong(bytes)));

  /** Leaves out the time, which the join does not read. */
  static final Serde<Event> ORDER = serde(
      order -> pack(order.label().getBytes(UTF_8), order.id(), order.amount()),
      bytes -> new Event(
          readVarlong(bytes), readVarlong(bytes), 0, new String(bytes.array(), bytes.position(), bytes.remaining(), UTF_8)));

  private static byte[] pack(byte[] text, long... numbers) {
    int size = text.length;
    for (long number : numbers) size += sizeOfVarlong(number);
    var bytes = ByteBuffer.allocate(size);
    for (long number : numbers) writeVarlong(number, bytes);
    return bytes.put(text).array();
  }

  private static <T> Serde<T> serde(Function<T, byte[]> write, Function<ByteBuffer, T> read) {
    return Serdes.serdeFrom(
        (topic, value) -> value == null ? null : write.apply(value),
        (topic, bytes) -> bytes == null ? null : read.apply(ByteBuffer.wrap(bytes)));
  }
}
