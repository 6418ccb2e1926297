package peers;

import org.apache.flink.api.common.JobID;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;

/** Runs one Nexmark query on Flink SQL, in a cluster inside this process. */
public final class Main {
  public static void main(String[] words) throws Exception {
    Harness.exitOnFailure();
    var arguments = Arguments.parse(words);
    var configuration = new MiniClusterConfiguration.Builder()
        .setConfiguration(Settings.of(arguments))
        .setNumSlotsPerTaskManager(arguments.threads())
        .build();
    try (var cluster = new MiniCluster(configuration)) {
      cluster.start();
      if (arguments.warmUp() != null) run(cluster, arguments.forWarmUp(), Harness.ABSENT);
      run(cluster, arguments, Harness.LISTENING);
      Harness.LISTENING.awaitDismissal();
    }
    System.exit(0);
  }

  /** The sources are bounded, and a job ends only when its last checkpoint has committed the output. */
  private static void run(MiniCluster cluster, Arguments arguments, Harness harness) throws Exception {
    var plan = Query.plan(arguments);
    System.gc();
    Gate.shut();
    var job = cluster.submitJob(plan).get().getJobID();
    var result = cluster.requestJobResult(job);
    while (!result.isDone() && !(Gate.isReached() && isDeployed(cluster, job))) Thread.sleep(100);
    if (!result.isDone()) harness.started();
    Gate.open();
    // Throws what the job failed with.
    result.get().toJobExecutionResult(Main.class.getClassLoader());
    if (!Gate.isReached()) throw new IllegalStateException("The input topics are empty");
    harness.finished();
  }

  private static boolean isDeployed(MiniCluster cluster, JobID job) throws Exception {
    for (var vertex : cluster.getArchivedExecutionGraph(job).get().getAllExecutionVertices()) {
      var state = vertex.getExecutionState();
      if (state != ExecutionState.RUNNING && state != ExecutionState.FINISHED) return false;
    }
    return true;
  }
}
