import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

/** What the JDBC driver sees. test_drivers.py compares it between viewstream and PostgreSQL. */
public class Jdbc {
    interface Case {
        Object observe(Connection connection) throws Exception;
    }

    /** After five runs, the driver names a statement and asks for binary results. */
    static final int RUNS = 8;

    public static void main(String[] arguments) {
        report("every type", c -> rows(c.createStatement().executeQuery("SELECT * FROM samples ORDER BY id")));
        report("every type, past the prepare threshold", Jdbc::everyTypePrepared);
        report("parameters, past the prepare threshold", Jdbc::parameters);
        report("fetch size", Jdbc::fetchSize);
        report("the result's metadata", Jdbc::resultMetadata);
        report("an error and a savepoint", Jdbc::savepoint);
        report("a query timeout", Jdbc::timeout);
        report("the connection", c -> List.of(c.isValid(10), c.getSchema(), c.getCatalog(), c.getTransactionIsolation()));
        report("the product", c -> c.getMetaData().getDatabaseProductName() + c.getMetaData().getDatabaseMajorVersion());
        report("getCatalogs", c -> rows(c.getMetaData().getCatalogs(), "TABLE_CAT").contains(List.of("postgres")));
        report("getSchemas", c -> rows(c.getMetaData().getSchemas(null, "pub%"), "TABLE_SCHEM"));
        report("getTables", c -> rows(c.getMetaData().getTables(null, null, "%", new String[] {"TABLE", "VIEW"}),
                "TABLE_SCHEM", "TABLE_NAME", "TABLE_TYPE"));
        report("getColumns", c -> rows(c.getMetaData().getColumns(null, "public", "samples", "%"),
                "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME", "ORDINAL_POSITION"));
        report("getColumns of a decimal", c -> rows(c.getMetaData().getColumns(null, "public", "samples", "price"),
                "COLUMN_SIZE", "DECIMAL_DIGITS", "IS_NULLABLE"));
        report("getPrimaryKeys", c -> rows(c.getMetaData().getPrimaryKeys(null, "public", "items"),
                "COLUMN_NAME", "KEY_SEQ", "PK_NAME"));
        report("getIndexInfo", c -> rows(c.getMetaData().getIndexInfo(null, "public", "items", false, true),
                "INDEX_NAME", "NON_UNIQUE", "ORDINAL_POSITION", "COLUMN_NAME"));
        report("getImportedKeys", c -> rows(c.getMetaData().getImportedKeys(null, "public", "items")));
        report("getTypeInfo", c -> rows(c.getMetaData().getTypeInfo(), "TYPE_NAME").contains(List.of("timestamptz")));
    }

    static void report(String name, Case each) {
        var environment = System.getenv();
        var url = "jdbc:postgresql://%s:%s/%s?socketTimeout=20"
                .formatted(environment.get("PGHOST"), environment.get("PGPORT"), environment.get("PGDATABASE"));
        String seen;
        try (var connection = DriverManager.getConnection(url, environment.get("PGUSER"), environment.get("PGPASSWORD"))) {
            seen = each.observe(connection).toString();
        } catch (Exception error) {
            seen = "FAILED " + error;
        }
        System.out.println(name + "\t" + seen.replace("\n", "\\n"));
    }

    static Object everyTypePrepared(Connection connection) throws SQLException {
        var statement = connection.prepareStatement("SELECT * FROM samples WHERE id > ? ORDER BY id");
        statement.setInt(1, 0);
        for (int run = 1; run < RUNS; run++) {
            statement.executeQuery().close();
        }
        return rows(statement.executeQuery());
    }

    static Object parameters(Connection connection) throws SQLException {
        var statement = connection.prepareStatement("""
                SELECT id FROM samples WHERE flag = ? AND small = ? AND big = ? AND ratio = ? AND price = ? AND label = ?
                AND data = ? AND day = ? AND day = ? AND clock = ? AND at = ? AND at = ? AND id = ANY(?) AND label = ANY(?)
                AND small IS DISTINCT FROM ?""");
        var at = OffsetDateTime.parse("2026-01-31T11:30:00+01:00");
        Object[] values = {
            true, (short) 42, 9007199254740993L, 0.1, new BigDecimal("12.5"), "plain", "abc".getBytes(),
            at.toLocalDate(), java.sql.Date.valueOf(at.toLocalDate()), LocalTime.of(10, 30),
            at, Timestamp.from(at.toInstant()),
            new int[] {1, 2}, connection.createArrayOf("text", new String[] {"plain", null}),
        };
        for (int place = 0; place < values.length; place++) {
            statement.setObject(place + 1, values[place]);
        }
        statement.setNull(values.length + 1, Types.INTEGER);
        var seen = new ArrayList<>();
        for (int run = 0; run < RUNS; run++) {
            seen.add(rows(statement.executeQuery()));
        }
        return seen;
    }

    static Object fetchSize(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        connection.setReadOnly(true);
        connection.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
        var statement = connection.prepareStatement("SELECT id FROM orders ORDER BY id");
        statement.setFetchSize(50);
        var pages = statement.executeQuery();
        var meanwhile = rows(connection.createStatement().executeQuery("SELECT count(*) FROM items"));
        var seen = List.of(meanwhile, rows(pages));
        connection.commit();
        return seen;
    }

    static Object resultMetadata(Connection connection) throws SQLException {
        var statement = connection.prepareStatement("SELECT * FROM samples WHERE at > ?");
        var metadata = statement.getMetaData();
        var seen = new ArrayList<Object>(List.of(statement.getParameterMetaData().getParameterTypeName(1)));
        for (int column = 1; column <= metadata.getColumnCount(); column++) {
            seen.add(metadata.getColumnLabel(column));
            seen.add(List.of(metadata.getColumnType(column), metadata.getColumnTypeName(column)));
        }
        return seen;
    }

    static Object savepoint(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        var savepoint = connection.setSavepoint();
        var state = sqlState(connection.prepareStatement("SELECT * FROM nowhere"));
        connection.rollback(savepoint);
        return List.of(state, rows(connection.createStatement().executeQuery("SELECT 1")));
    }

    static Object timeout(Connection connection) throws SQLException {
        var statement = connection.prepareStatement(
                "SELECT count(*) FROM items a, items b, items c, items d WHERE a.line + b.line + c.line + d.line = 3");
        statement.setQueryTimeout(1);
        return sqlState(statement);
    }

    static String sqlState(PreparedStatement statement) {
        try {
            statement.executeQuery();
            return "no error";
        } catch (SQLException error) {
            return error.getSQLState();
        }
    }

    /** The named columns, or else all. */
    static List<List<String>> rows(ResultSet result, String... names) throws SQLException {
        var rows = new ArrayList<List<String>>();
        int count = names.length == 0 ? result.getMetaData().getColumnCount() : names.length;
        while (result.next()) {
            var row = new ArrayList<String>();
            for (int place = 0; place < count; place++) {
                row.add(show(result.getObject(names.length == 0 ? place + 1 : result.findColumn(names[place]))));
            }
            rows.add(row);
        }
        return rows;
    }

    static String show(Object value) throws SQLException {
        if (value instanceof java.sql.Array array) {
            return Arrays.deepToString((Object[]) array.getArray());
        }
        if (value instanceof byte[] bytes) {
            return HexFormat.of().formatHex(bytes);
        }
        // The spaces in JSON are free.
        if (value instanceof org.postgresql.util.PGobject document) {
            return document.getType() + document.getValue().replace(" ", "");
        }
        return String.valueOf(value);
    }
}
