package peers;

/** A count and a sum. */
record Totals(long events, long total) {
  static final Totals NONE = new Totals(0, 0);

  Totals plus(long amount) {
    return new Totals(events + 1, total + amount);
  }
}
