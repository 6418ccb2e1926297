package peers;

import java.util.HashMap;
import java.util.List;
import org.apache.flink.configuration.Configuration;

/** How the cluster, the job and the planner are tuned. A query may override the planner's part with SET. */
final class Settings {
  static Configuration of(Arguments arguments) {
    var settings = new HashMap<String, String>();
    for (var address : List.of(
        "rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
        "taskmanager.host", "taskmanager.bind-host")) {
      settings.put(address, "127.0.0.1");
    }
    settings.put("rest.bind-port", "0");
    settings.put("io.tmp.dirs", arguments.state().resolve("local").toString());
    settings.put("taskmanager.memory.managed.size", arguments.memoryMib() * 2 + "m");
    settings.put("parallelism.default", String.valueOf(arguments.threads()));
    settings.put("pipeline.object-reuse", "true");
    settings.put("restart-strategy.type", "none");

    settings.put("execution.runtime-mode", "STREAMING");
    settings.put("execution.checkpointing.mode", "EXACTLY_ONCE");
    settings.put("execution.checkpointing.interval", arguments.commitMs() + "ms");
    settings.put("execution.checkpointing.incremental", "true");
    settings.put("execution.checkpointing.dir", arguments.state().resolve("checkpoints").toUri().toString());

    settings.put("state.backend.type", "rocksdb");
    settings.put("state.backend.rocksdb.use-bloom-filter", "true");
    settings.put("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION");
    settings.put("state.backend.rocksdb.timer-service.factory", "HEAP");

    settings.put("table.local-time-zone", "UTC");
    settings.put("table.exec.mini-batch.enabled", "true");
    settings.put("table.exec.mini-batch.allow-latency", arguments.commitMs() + "ms");
    settings.put("table.exec.mini-batch.size", "50000");
    settings.put("table.optimizer.agg-phase-strategy", "TWO_PHASE");
    // Each sink's key is its query's own, so updates arrive in order.
    settings.put("table.exec.sink.upsert-materialize", "NONE");
    return Configuration.fromMap(settings);
  }
}
