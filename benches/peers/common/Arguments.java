package peers;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/**
 * What to run, from KEY=VALUE words. {@code input} and {@code warmUp} are prefixes of topic names,
 * and only {@code warmUp} may be left out.
 */
record Arguments(
    String brokers, String workload, String input, String output, String application, Path state,
    int commitMs, int threads, long memoryMib, String warmUp) {

  static Arguments parse(String[] words) {
    var given = new HashMap<String, String>();
    for (var word : words) {
      var pair = word.split("=", 2);
      if (pair.length != 2) throw new IllegalArgumentException("Not KEY=VALUE: " + word);
      given.put(pair[0], pair[1]);
    }
    var arguments = new Arguments(
        take(given, "brokers"), take(given, "workload"), take(given, "input"), take(given, "output"),
        take(given, "application"), Path.of(take(given, "state")).toAbsolutePath(),
        Integer.parseInt(take(given, "commit-ms")), Integer.parseInt(take(given, "threads")),
        Long.parseLong(take(given, "memory-mib")), given.remove("warm-up"));
    if (!given.isEmpty()) throw new IllegalArgumentException("Unknown arguments: " + given.keySet());
    return arguments;
  }

  /** The same workload over the warm-up topics, sharing nothing with the measured run. */
  Arguments forWarmUp() {
    return new Arguments(
        brokers, workload, warmUp, output + "-warm-up", application + "-warm-up", state.resolve("warm-up"),
        commitMs, threads, memoryMib, null);
  }

  /** The same application, with its local state elsewhere. */
  Arguments inWarmUpFolder() {
    return new Arguments(
        brokers, workload, input, output, application, state.resolve("warm-up"), commitMs, threads, memoryMib, null);
  }

  private static String take(Map<String, String> given, String key) {
    if (!given.containsKey(key)) throw new IllegalArgumentException("Missing argument: " + key);
    return given.remove(key);
  }
}
