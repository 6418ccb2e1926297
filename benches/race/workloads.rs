//! What is raced: each workload's input, its topology, and its goal.

use super::inputs::Input;

const SOURCES: &str = "
  events: {topic: INPUT-events, key: account, columns: {id: bigint, account: text, amount: bigint, region: text}}
  timed: {topic: INPUT-events, key: account, time: at, columns: {account: text, amount: bigint, at: timestamp}}
  accounts: {topic: INPUT-accounts, kind: table, key: account, columns: {account: text, tier: text}}
  orders: {topic: INPUT-orders, kind: table, key: id, columns: {id: bigint, account: text, amount: bigint}}
";
const TOTALS: &str = "SELECT account, count(*) AS events, sum(amount) AS total FROM events GROUP BY account";
const NEXMARK: &str = include_str!("../../topologies/nexmark.yaml");
const NEXMARK_EVENTS: u64 = 2_000_000;

#[derive(Clone)]
pub struct Workload {
    pub name: &'static str,
    pub input: Input,
    /// At full size. Each keeps its peer busy for a minute or more.
    pub records: u64,
    /// The peer, and its name for the workload.
    pub peer: (&'static str, &'static str),
    /// It reads `INPUT-...`, and publishes to `APP-output`.
    pub topology: String,
    pub commit_ms: &'static [u64],
    /// How many times the peer's records per CPU-second, at the first commit interval.
    pub goal: Option<f64>,
    pub is_stream: bool,
    /// The columns that do not depend on how ties are broken; none, if all.
    pub compared: &'static [&'static str],
}

/// The entries of a YAML map that is indented by two, each with its name.
fn entries(map: &str) -> Vec<(&str, String)> {
    let mut entries = Vec::<(&str, String)>::new();
    for line in map.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#')) {
        if !line.starts_with("   ") {
            entries.push((line.trim().split(':').next().unwrap(), String::new()));
        }
        entries.last_mut().unwrap().1.extend([line, "\n"]);
    }
    entries
}

/// Those entries that some `FROM`, `JOIN` or window function in `views` reads.
fn read_by(views: &str, map: &str) -> String {
    let is_read = |name: &str| {
        let places = ["FROM ", "JOIN ", "TUMBLE(", "HOP("].map(|before| format!("{before}{name}"));
        places.iter().any(|place| [" ", ",", "\n"].iter().any(|after| views.contains(&format!("{place}{after}"))))
    };
    entries(map).into_iter().filter(|(name, _)| is_read(name)).map(|(_, entry)| entry).collect()
}

fn topology(sources: &str, views: &str) -> String {
    format!("application: APP\nsources:\n{}views:\n{views}", read_by(views, sources))
}

fn against_streams(name: &'static str, input: Input, records: u64, goal: f64, sql: &str) -> Workload {
    let is_join = sql.contains("JOIN");
    let expiry = if sql.contains("window_start") { "    grace: 10s\n    retention: 70s\n" } else { "" };
    Workload {
        name,
        input,
        records,
        peer: ("streams", if sql == TOTALS { "totals" } else { name }),
        topology: topology(SOURCES, &format!("  output:\n    sql: {sql}\n    topic: APP-output\n{expiry}")),
        commit_ms: if is_join { &[100] } else { &[100, 1000] },
        goal: Some(goal),
        is_stream: sql.contains("PROCTIME"),
        compared: &[],
    }
}

/// `hot-keys`, with another view.
pub fn of_events(sql: &str) -> Workload {
    let topology = topology(SOURCES, &format!("  output:\n    sql: {sql}\n    topic: APP-output\n"));
    Workload { topology, ..named("hot-keys") }
}

/// A Nexmark source with only the columns that Flink's query declares for it, so that both parse the same fields.
fn as_flink_declares(query: &str, source: &str, entry: &str) -> Option<String> {
    let sql = format!("{}/benches/peers/flink/queries/{query}.sql", env!("CARGO_MANIFEST_DIR"));
    let sql = std::fs::read_to_string(sql).unwrap();
    let declared = sql.split_once(&format!("CREATE TABLE {source} ("))?.1.split_once("WITH")?.0;
    let declared = Vec::from_iter(declared.split(',').filter_map(|column| column.split_whitespace().next()));
    let (columns, time) = entry.split_once("columns:")?.1.split_once("    time: ")?;
    let columns = columns.split([',', '\n', '{', '}']).map(str::trim);
    let columns = Vec::from_iter(columns.filter(|column| column.split(':').any(|name| declared.contains(&name))));
    let time = if declared.contains(&time.trim()) { format!("    time: {time}") } else { String::new() };
    Some(format!("  {source}:\n    topic: INPUT-{source}\n    columns: {{{}}}\n{time}", columns.join(", ")))
}

fn against_flink(name: &'static str) -> Workload {
    let (sources, views) = NEXMARK.split_once("sources:\n").unwrap().1.split_once("views:\n").unwrap();
    let sources: String =
        entries(sources).into_iter().filter_map(|(source, entry)| as_flink_declares(name, source, &entry)).collect();
    let (_, query) = entries(views).into_iter().find(|(found, _)| *found == name).unwrap();
    let query = query.replace(&format!("nexmark-{name}"), "APP-output");
    Workload {
        name,
        input: Input::Nexmark,
        records: NEXMARK_EVENTS,
        peer: ("flink", name),
        topology: topology(&sources, &(read_by(&query, views) + &query)),
        commit_ms: &[1000],
        goal: None,
        is_stream: ["q1", "q3", "q20"].contains(&name),
        compared: match name {
            "q18" => &["bidder", "auction", "date_time"],
            "q19" => &["auction", "place", "price"],
            _ => &[],
        },
    }
}

pub fn all() -> Vec<Workload> {
    let regrouped = TOTALS.replace("account", "region");
    let windowed = |windows: &str| {
        format!(
            "SELECT account, window_start, count(*) AS events, sum(amount) AS total FROM {windows} GROUP BY account, window_start"
        )
    };
    let tumbling = windowed("TUMBLE(timed, at, INTERVAL '1 minute')");
    let hopping = windowed("HOP(timed, at, INTERVAL '10 seconds', INTERVAL '1 minute')");
    let joined = |left: &str, right: &str| {
        format!("SELECT l.id, l.account, l.amount, r.tier FROM {left} l JOIN {right} r ON r.account = l.account")
    };
    let enriched = joined("events", "accounts FOR SYSTEM_TIME AS OF PROCTIME() AS");
    let mut workloads = vec![
        against_streams("hot-keys", Input::Events, 10_000_000, 7.0, TOTALS),
        against_streams("many-keys", Input::SpreadEvents, 10_000_000, 5.0, TOTALS),
        against_streams("regrouped", Input::Events, 10_000_000, 8.0, &regrouped),
        against_streams("tumbling", Input::Events, 10_000_000, 7.0, &tumbling),
        against_streams("hopping", Input::Events, 4_000_000, 11.0, &hopping),
        against_streams("enriched", Input::Events, 10_000_000, 3.5, &enriched),
        against_streams("foreign-key", Input::Orders, 2_000_000, 5.0, &joined("orders", "accounts")),
    ];
    workloads.extend(["q1", "q3", "q4", "q5", "q7", "q8", "q15", "q17", "q18", "q19", "q20"].map(against_flink));
    workloads
}

pub fn named(name: &str) -> Workload {
    all().into_iter().find(|workload| workload.name == name).unwrap_or_else(|| panic!("there is no workload `{name}`"))
}
