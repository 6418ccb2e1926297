"""Run by scripts/debezium: python3 debezium.py VIEWSTREAM BROKERS JARS [FIXTURE_FOLDER]"""

import base64
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import requests
from confluent_kafka import Consumer, TopicPartition

binary, brokers, jars, *fixture = sys.argv[1:]
TOPOLOGY = Path(__file__).with_name("debezium.yaml").read_text()
BIN = max(Path("/usr/lib/postgresql").glob("*/bin"))
TABLES = "public.pgbench_accounts,public.pgbench_tellers,public.pgbench_history,public.kinds"
FORMATS = ["wrapped", "bare", "avro"]
# Too random to compress, so PostgreSQL keeps it apart and leaves it out of updates.
LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 100) n)"
SETUP = f"""
DELETE FROM pgbench_accounts WHERE aid > 20000;
CREATE TABLE kinds (id numeric(6,1) PRIMARY KEY, price numeric(10,2), ratio numeric, day date, clock time, at timestamp,
  coarse timestamp(3), zoned timestamptz, flag boolean, weight real, body text, blob bytea, sizes int[], detail jsonb);
INSERT INTO kinds VALUES (1.5, -12.5, 0.0000000001, '1969-12-31', '10:30:00.000001', '2026-01-31 10:00:00.123456',
  '2026-01-31 10:00:00.123', '2026-01-31 10:00:00+05:30', true, 0.1, {LARGE}, {LARGE}::bytea, '{{1,NULL}}', '{{"a": 1}}');
"""
CHANGES = """
INSERT INTO kinds (id, price, ratio) VALUES (2, 1, 12345678901234567890), (3, 3, -1.5);
UPDATE kinds SET price = 99999999.99 WHERE id = 1.5;
UPDATE kinds SET id = 4 WHERE id = 2;
DELETE FROM kinds WHERE id = 3;
UPDATE kinds SET flag = false WHERE id = 1.5;
"""
http = requests.Session()
http.trust_env = False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(what, check):
    deadline, last = time.monotonic() + 300, None
    while time.monotonic() < deadline:
        try:
            return check()
        except (AssertionError, OSError, subprocess.CalledProcessError) as error:
            last = error
        time.sleep(0.5)
    sys.exit(f"gave up waiting for {what}: {last}")


def start(*command, stop=signal.SIGKILL, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.send_signal, stop)
    return process


def sql(text):
    return subprocess.check_output([BIN / "psql", "-qAtc", text], text=True, stderr=subprocess.PIPE)


def get(url):
    answer = http.get(url, timeout=200)
    answer.raise_for_status()
    return json.loads(answer.text, parse_float=Decimal)


def start_postgres():
    # It refuses to run as root.
    user = {"user": "nobody", "cwd": folder} if os.getuid() == 0 else {}
    os.environ.update(PGHOST="127.0.0.1", PGPORT=str(free_port()), PGUSER="postgres", PGTZ="UTC")
    subprocess.run(
        [BIN / "initdb", "-U", "postgres", "-A", "trust", folder / "data"],
        check=True,
        stdout=subprocess.DEVNULL,
        **user,
    )
    settings = [
        "--wal_level=logical",
        "--listen_addresses=127.0.0.1",
        "--unix_socket_directories=",
        "--log_min_messages=fatal",
    ]
    start(BIN / "postgres", "-D", folder / "data", *settings, stop=signal.SIGQUIT, **user)
    eventually("PostgreSQL", lambda: sql("SELECT 1"))
    subprocess.run([BIN / "pgbench", "-iq"], check=True, capture_output=True)
    sql(SETUP + "CREATE PUBLICATION dbz_publication FOR ALL TABLES")


def properties(name, settings):
    (folder / name).write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return folder / name


def connector(name):
    converter = {"": "org.apache.kafka.connect.json.JsonConverter", ".schemas.enable": name == "wrapped"}
    if name == "avro":
        options = {"url": f"{registry}/apis/registry/v2", "auto-register": True, "as-confluent": True}
        options |= {"use-id": "contentId", "headers.enabled": False}
        converter = {f".apicurio.registry.{key}": value for key, value in options.items()}
        converter[""] = "io.apicurio.registry.utils.converter.AvroConverter"
    settings = {
        "name": name,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": "127.0.0.1",
        "database.port": os.environ["PGPORT"],
        "database.user": "postgres",
        "database.dbname": "postgres",
        "plugin.name": "pgoutput",
        "slot.name": name,
        "topic.prefix": name,
        "table.include.list": TABLES,
        "skipped.operations": "none",
        "schema.name.adjustment.mode": "avro",
        "topic.creation.default.partitions": 3,
        "topic.creation.default.replication.factor": 1,
    }
    settings |= {f"{side}.converter{key}": value for side in ["key", "value"] for key, value in converter.items()}
    return properties(name, settings)


def start_connect():
    converter = "org.apache.kafka.connect.json.JsonConverter"
    (folder / "plugins").mkdir()
    (folder / "plugins/debezium").symlink_to(f"{jars}/plugin")
    worker = {"bootstrap.servers": brokers, "key.converter": converter, "value.converter": converter}
    worker |= {"listeners": f"http://127.0.0.1:{free_port()}", "offset.storage.file.filename": folder / "offsets"}
    worker["plugin.path"] = folder / "plugins"
    java = ["java", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", f"{jars}/connect/*"]
    start(
        *java, "org.apache.kafka.connect.cli.ConnectStandalone", properties("worker", worker), *map(connector, FORMATS)
    )


def await_topics(table):
    def check():
        known = reader.list_topics(timeout=60).topics
        assert all(f"{name}.public.{table}" in known for name in FORMATS), list(known)

    eventually(f"the topics of {table}", check)


def start_viewstream(name):
    file, address = folder / f"{name}.yaml", f"127.0.0.1:{free_port()}"
    file.write_text(TOPOLOGY.replace("debezium-json", "debezium-avro" if name == "avro" else "debezium-json"))
    flags = ["--listen", address, "--state-dir", folder / "state", *connection]
    environment = {**os.environ, "PREFIX": name, "VIEWSTREAM_LOG": "warn"}
    return start(binary, "run", file, *flags, env=environment), f"http://{address}"


def comparable(rows):
    def value(given):
        is_instant = isinstance(given, str) and re.match(r"\d{4}-\d\d-\d\dT", given)
        return datetime.fromisoformat(given).replace(tzinfo=UTC) if is_instant else given

    return sorted(
        ({name: value(given) for name, given in row.items()} for row in rows), key=lambda row: next(iter(row.values()))
    )


def compare(url, view, query):
    expected = json.loads(sql(f"SELECT json_agg(q) FROM ({query}) q"), parse_float=Decimal)
    found = get(f"{url}/v1/views/{view}/rows?fresh=true&timeout=3m")["rows"]
    assert comparable(found) == comparable(expected), f"\nviewstream: {found}\nPostgreSQL: {expected}"
    return len(found)


def capture(name):
    """The records of `kinds`, each key's in order, and the schemas that they name."""
    topic, records, schemas, unfinished = f"{name}.public.kinds", [], {}, 3
    reader.assign([TopicPartition(topic, partition, 0) for partition in range(unfinished)])
    while unfinished:
        if (message := reader.poll(60)).error():
            unfinished -= 1
            continue
        parts = [message.key(), message.value()]
        records.append([part and (base64.b64encode(part) if name == "avro" else part).decode() for part in parts])
        for number in [int.from_bytes(part[1:5]) for part in parts if part and name == "avro"]:
            found = get(f"{api}/schemas/ids/{number}")
            references = [
                get(f"{api}/subjects/{one['subject']}/versions/{one['version']}")
                for one in found.get("references") or []
            ]
            schemas[number] = [schema["schema"] for schema in [*references, found]]
    return {"schemas": schemas, "records": records}


with ExitStack() as stack:
    folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
    folder.chmod(0o777)
    registry = f"http://127.0.0.1:{port}"
    api = f"{registry}/apis/ccompat/v6"
    connection = ["--brokers", brokers, "--schema-registry", api]
    reader = Consumer({"bootstrap.servers": brokers, "group.id": "capture", "enable.partition.eof": True})
    start("scripts/registry", str(port))
    start_postgres()
    eventually("the registry", lambda: get(f"{api}/subjects"))
    start_connect()
    await_topics("kinds")
    (folder / "transfers").write_text(
        subprocess.run(
            [BIN / "pgbench", "--show-script=tpcb-like"], check=True, capture_output=True, text=True
        ).stderr.replace("100000 * :scale", "20000")
    )
    load = start(BIN / "pgbench", "-n", "-c4", "-t2500", "-R250", "-f", folder / "transfers", stdout=subprocess.DEVNULL)
    await_topics("pgbench_history")
    instances = {name: start_viewstream(name) for name in FORMATS}
    sql(
        CHANGES
        + "DELETE FROM pgbench_accounts WHERE aid % 100 = 0; UPDATE pgbench_accounts SET aid = -aid WHERE aid % 100 = 1"
    )
    assert load.wait() == 0
    views = re.findall(r"^  (\w+): \|?\s*(SELECT.*(?:\n    .*)*)", TOPOLOGY, re.MULTILINE)
    assert len(views) == 3
    for name, (_, url) in instances.items():
        for view, query in views:
            rows = eventually(f"{view} in {name}", lambda url=url, view=view, query=query: compare(url, view, query))
            print(f"{name}: {view} equals PostgreSQL's answer, of {rows} rows")
        inferred = subprocess.check_output([binary, "infer", f"{name}.public.kinds", *connection])
        subprocess.run([binary, "validate", "/dev/stdin"], input=inferred, check=True, stdout=subprocess.DEVNULL)
        print(inferred.decode())
        for path in fixture:
            Path(path, f"{name}.json").write_text(json.dumps(capture(name), indent=1) + "\n")
    sql("TRUNCATE kinds")
    assert all(process.wait(120) == 1 for process, _ in instances.values())
    print("each instance has stopped at the truncate")
