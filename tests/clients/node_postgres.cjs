// What node-postgres sees. test_drivers.py compares it between viewstream and PostgreSQL.
const { inspect } = require("node:util");
const { Client, Pool } = require("pg");

const rowsOf = async (client, ...query) => (await client.query(...query)).rows;

const cases = {
  "every type": (client) => rowsOf(client, "SELECT * FROM samples ORDER BY id"),
  "every type, by a parameter": (client) => rowsOf(client, "SELECT * FROM samples WHERE id > $1 ORDER BY id", [0]),
  async "the result's description"(client) {
    const { command, rowCount, fields } = await client.query("SELECT * FROM samples");
    return [command, rowCount, fields.map((field) => [field.name, field.dataTypeID])];
  },
  parameters: (client) =>
    rowsOf(
      client,
      `SELECT id FROM samples WHERE flag = $1 AND small = $2 AND big = $3 AND ratio = $4 AND price = $5
         AND label = $6 AND data = $7 AND day = $8 AND clock = $9 AND at = $10 AND $11::text IS NULL`,
      [
        true,
        42,
        9007199254740993n,
        0.1,
        "12.5",
        "plain",
        Buffer.from("abc"),
        new Date("2026-01-31T00:00:00Z"),
        "10:30",
        new Date("2026-01-31T10:30:00Z"),
        null,
      ],
    ),
  "arrays as parameters": (client) =>
    rowsOf(client, "SELECT id FROM samples WHERE id = ANY($1) OR label = ANY($2) ORDER BY id", [
      [1, null],
      ["NULL", "", 'a "b"'],
    ]),
  async "a named statement"(client) {
    const text = "SELECT * FROM orders WHERE customer = $1 ORDER BY id LIMIT $2";
    const seen = [];
    for (const customer of [1, 2, 3]) {
      seen.push(await rowsOf(client, { name: "orders", text, values: [customer, 2] }));
    }
    return seen;
  },
  "rows in pages": (client) => rowsOf(client, { text: "SELECT id FROM orders ORDER BY id", rows: 70 }),
  async "an error in a transaction"(client) {
    await client.query("BEGIN");
    const codes = [];
    for (const text of ["SELECT * FROM nowhere WHERE id = $1", "SELECT $1::int"]) {
      codes.push(await client.query(text, [1]).catch((error) => error.code));
    }
    await client.query("ROLLBACK");
    return [codes, await rowsOf(client, "SELECT 1 AS one")];
  },
  async "a pool"() {
    const pool = new Pool({ max: 4 });
    const count = (_, customer) => rowsOf(pool, "SELECT count(*) FROM orders WHERE customer = $1", [customer]);
    return Promise.all(Array.from({ length: 20 }, count)).finally(() => pool.end());
  },
};

const whole = { depth: null, maxArrayLength: null, maxStringLength: null, sorted: true };

async function main() {
  for (const [name, observe] of Object.entries(cases)) {
    const client = new Client({ query_timeout: 20_000 });
    // The query that was under way reports it too.
    client.on("error", () => {});
    try {
      await client.connect();
      const seen = inspect(await observe(client), { ...whole, breakLength: Infinity, compact: true });
      console.log(`${name}\t${seen.replaceAll("\n", " ")}`);
    } catch (error) {
      console.log(`${name}\tFAILED ${error.code} ${JSON.stringify(error.message)}`);
    } finally {
      await client.end();
    }
  }
}

main();
