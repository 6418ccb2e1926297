package peers;

import java.io.IOException;
import java.io.OutputStream;

/**
 * The protocol with the benchmark, which charges this process for what it does between two lines of
 * stdout: {@code started}, before the first record is processed, and {@code finished}, once all
 * output is committed. The process then lives until stdin closes, so that it can be measured.
 */
enum Harness {
  LISTENING,
  /** Stands in during a warm-up. */
  ABSENT;

  /** Makes an exception in any thread end the process. */
  static void exitOnFailure() {
    Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> fail(failure));
  }

  static void fail(Throwable failure) {
    failure.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  void started() {
    if (this == LISTENING) System.out.println("started");
  }

  void finished() {
    if (this == LISTENING) System.out.println("finished");
  }

  void awaitDismissal() throws IOException {
    if (this == LISTENING) System.in.transferTo(OutputStream.nullOutputStream());
  }
}
