package peers;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.regex.Pattern;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/**
 * Plans a script from the queries folder, whose statements end with a semicolon at the end of a line.
 * Each script declares only the columns that it reads, because Kafka's connector parses all that are declared.
 */
final class Query {
  private static final Pattern SET = Pattern.compile("SET '(.+)' = '(.+)'");

  static StreamGraph plan(Arguments arguments) throws IOException {
    var settings = Settings.of(arguments);
    var environment = StreamExecutionEnvironment.getExecutionEnvironment(settings);
    var tables = StreamTableEnvironment.create(
        environment, EnvironmentSettings.newInstance().withConfiguration(settings).build());
    tables.createTemporarySystemFunction("leaders", Leaders.class);
    for (var text : script(arguments).split(";\n")) {
      var statement = text.strip();
      var set = SET.matcher(statement);
      if (set.matches()) {
        tables.getConfig().set(set.group(1), set.group(2));
      } else if (statement.startsWith("INSERT")) {
        tables.createStatementSet().addInsertSql(statement).attachAsDataStream();
      } else {
        tables.executeSql(statement);
      }
    }
    return environment.getStreamGraph();
  }

  private static String script(Arguments arguments) throws IOException {
    try (var resource = Query.class.getResourceAsStream("/" + arguments.workload() + ".sql")) {
      if (resource == null) throw new IllegalArgumentException("Unknown workload: " + arguments.workload());
      var script = new String(resource.readAllBytes(), UTF_8).replaceAll("(?m)^--.*", "");
      for (var connector : Connectors.of(arguments).entrySet()) {
        script = script.replace("${" + connector.getKey() + "}", connector.getValue());
      }
      return script;
    }
  }
}
