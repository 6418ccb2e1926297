//! What to write in place of the spellings of Flink and ksqlDB.

use sqlparser::tokenizer::Token;

pub const WINDOW_SPELLING: &str =
    "write `FROM TUMBLE(orders, at, INTERVAL '1 minute')`, or HOP, CUMULATE or SESSION, and group by `window_start`";

/// Their functions' names, and ours.
const FUNCTIONS: [(&[&str], &str); 29] = [
    (&["json_to_record", "jsonb_to_record"], "(x ->> 'a')::int"),
    (&["json_to_recordset", "jsonb_to_recordset"], "json_array_elements(x)"),
    (&["latest_by_offset"], "last_value(x)"),
    (&["earliest_by_offset"], "first_value(x)"),
    (&["collect_list", "collect"], "array_agg(x)"),
    (&["collect_set"], "array_agg(DISTINCT x)"),
    (&["count_distinct"], "count(DISTINCT x)"),
    (&["count_if", "countif"], "count(*) FILTER (WHERE condition)"),
    (&["topk"], "(array_agg(x ORDER BY x DESC))[1:k]"),
    (&["topkdistinct"], "(array_agg(DISTINCT x ORDER BY x DESC))[1:k]"),
    (&["listagg", "group_concat"], "string_agg(x, ',')"),
    (&["correlation"], "corr(y, x)"),
    (&["stddev_sample"], "stddev_samp(x)"),
    (&["percentile", "quantile", "quantile_cont"], "percentile_cont(0.5) WITHIN GROUP (ORDER BY x)"),
    (&["approx_percentile_cont", "percentile_approx", "approx_quantile"], "approx_percentile(x, 0.5)"),
    (&["extractjsonfield", "get_json_object", "json_extract", "json_extract_scalar"], "json_value(x, '$.a.b')"),
    (&["json_object"], "json_build_object('a', x)"),
    (&["json_array"], "json_build_array(x, y)"),
    (&["json_arrayagg"], "json_agg(x)"),
    (&["json_objectagg"], "json_object_agg(k, v)"),
    (&["to_json_string", "json_string"], "to_json(x)::text"),
    (&["explode"], "unnest(x)"),
    (&["ucase"], "upper(x)"),
    (&["lcase"], "lower(x)"),
    (&["if"], "CASE WHEN condition THEN x ELSE y END"),
    (&["timestampadd", "timestampsub", "dateadd", "datesub"], "at + n * INTERVAL '1 day'"),
    (&["timestampdiff", "datediff"], "extract(epoch FROM b - a)"),
    (&["timestamptostring", "format_timestamp", "format_date"], "to_char(at, 'YYYY-MM-DD')"),
    (&["regexp_extract"], "substring(x FROM 'pattern')"),
];

/// For a function that we do not have under this name.
pub fn equivalent(name: &str) -> Option<&'static str> {
    FUNCTIONS.iter().find(|(names, _)| names.contains(&name)).map(|(_, ours)| *ours)
}

/// For SQL that does not parse.
pub fn hint(tokens: &[Token]) -> Option<&'static str> {
    let words: Vec<String> = tokens.iter().map(|token| token.to_string().to_lowercase()).collect();
    let hint = words.windows(2).find_map(|pair| match (pair[0].as_str(), pair[1].as_str()) {
        ("match_recognize", _) => {
            Some("there is no MATCH_RECOGNIZE; compare a row with its neighbours by `lag` and `lead`, or use SESSION")
        }
        ("create", "stream" | "table") => Some("write only the SELECT; the view's name is its key in `views`"),
        ("descriptor", "(") | ("window", "tumbling" | "hopping" | "session") => Some(WINDOW_SPELLING),
        ("within", next) if next != "group" => {
            Some("bound the join in ON, as in `b.at BETWEEN a.at AND a.at + INTERVAL '1 hour'`")
        }
        ("exclude", "current" | "group" | "ties" | "no") => {
            Some("a frame cannot have EXCLUDE; for a sum or a count, subtract the row's own value")
        }
        ("by", "distinct") => Some("remove DISTINCT, and list each set once in GROUPING SETS"),
        ("rows", "from") => Some("to put arrays side by side, write `UNNEST(a, b)`"),
        ("create", "function") => Some("a view cannot call functions of your own; write the expression out"),
        ("emit", "changes" | "final") => Some("remove EMIT; a view has `emit: final` beside its `sql`"),
        ("for", "system_time") => Some("a table's alias goes last: `JOIN t FOR SYSTEM_TIME AS OF PROCTIME() AS x`"),
        _ => None,
    });
    let is_repartitioned = words.iter().any(|word| word == "partition") && !words.iter().any(|word| word == "over");
    hint.or(is_repartitioned.then_some("in place of PARTITION BY, give the view a `key`"))
}

/// For a column that we do not have.
pub fn column_equivalent(name: &str) -> Option<&'static str> {
    match name.to_lowercase().as_str() {
        "rowtime" => Some("`_timestamp` is the record's own time"),
        "rowkey" => Some("`_key` is the record's key, unless the source has a `key`"),
        "proctime" | "proc_time" => Some("for a lookup, write `FOR SYSTEM_TIME AS OF PROCTIME()`"),
        "windowstart" | "windowend" => Some("write `window_start` and `window_end`"),
        _ => None,
    }
}
