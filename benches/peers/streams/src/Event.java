package peers;

/** An event or an order. {@code label} is the one text field that the workload reads, if any. */
record Event(long id, long amount, long at, String label) {}
