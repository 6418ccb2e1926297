package peers;

/** Runs one workload on Kafka Streams. */
public final class Main {
  public static void main(String[] words) throws Exception {
    Harness.exitOnFailure();
    var arguments = Arguments.parse(words);
    if (arguments.warmUp() != null) {
      warmUp(arguments);
      System.gc();
    }
    try (var instance = new Instance(arguments)) {
      switch (arguments.workload()) {
        case "restore" -> instance.restore(Harness.LISTENING);
        case "live" -> instance.follow(Harness.LISTENING);
        default -> instance.drain(Harness.LISTENING);
      }
      Harness.LISTENING.awaitDismissal();
    }
    System.exit(0);
  }

  private static void warmUp(Arguments arguments) throws Exception {
    if (arguments.workload().equals("restore")) {
      try (var instance = new Instance(arguments.inWarmUpFolder())) {
        instance.restore(Harness.ABSENT);
      }
    } else {
      try (var instance = new Instance(arguments.forWarmUp())) {
        instance.drain(Harness.ABSENT);
      }
    }
  }
}
