package peers;

import java.util.Arrays;
import java.util.Optional;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.catalog.DataTypeFactory;
import org.apache.flink.table.functions.AggregateFunction;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.inference.CallContext;
import org.apache.flink.table.types.inference.TypeInference;
import org.apache.flink.types.Row;

/**
 * {@code leaders(score, row)} gives an array of all the rows that share the highest score.
 *
 * <p>Window Top-N takes only ROW_NUMBER, which drops ties, and a window join with the maximum would store
 * every row. This keeps ties, stores only the leaders, and runs in two phases.
 */
public final class Leaders extends AggregateFunction<Row[], Row> {
  private static final int SCORE = 0;
  private static final int ROWS = 1;

  @Override
  public Row createAccumulator() {
    return Row.of(Long.MIN_VALUE, new Row[0]);
  }

  public void accumulate(Row best, Long score, Row row) {
    long highest = best.<Long>getFieldAs(SCORE);
    if (score == null || score < highest) return;
    var rows = score > highest ? new Row[1] : Arrays.copyOf(getValue(best), getValue(best).length + 1);
    rows[rows.length - 1] = row;
    best.setField(SCORE, score);
    best.setField(ROWS, rows);
  }

  public void merge(Row best, Iterable<Row> others) {
    for (var other : others) {
      for (var row : getValue(other)) accumulate(best, other.getFieldAs(SCORE), row);
    }
  }

  @Override
  public Row[] getValue(Row best) {
    return best.getFieldAs(ROWS);
  }

  @Override
  public TypeInference getTypeInference(DataTypeFactory types) {
    return TypeInference.newBuilder()
        .accumulatorTypeStrategy(call -> Optional.of(DataTypes.ROW(DataTypes.BIGINT(), rowsType(call))))
        .outputTypeStrategy(call -> Optional.of(rowsType(call)))
        .build();
  }

  private static DataType rowsType(CallContext call) {
    return DataTypes.ARRAY(call.getArgumentDataTypes().get(1));
  }
}
