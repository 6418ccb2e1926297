//! What to write in place of the spellings of Flink and ksqlDB.

use sqlparser::tokenizer::Token;

pub const WINDOW_SPELLING: &str =
    "write `FROM TUMBLE(orders, at, INTERVAL '1 minute')`, or HOP, CUMULATE or SESSION, and group by `window_start`";

/// Their functions' names, and ours.
const FUNCTIONS: [(&[&str], &str); 27] = [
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
    words.windows(2).find_map(|pair| match (pair[0].as_str(), pair[1].as_str()) {
        ("descriptor", "(") | ("window", "tumbling" | "hopping" | "session") => Some(WINDOW_SPELLING),
        ("within", next) if next != "group" => {
            Some("bound the join in ON, as in `b.at BETWEEN a.at AND a.at + INTERVAL '1 hour'`")
        }
        ("create", "function") => Some("a view cannot call functions of your own; write the expression out"),
        ("emit", "changes" | "final") => Some("remove EMIT; a view has `emit: final` beside its `sql`"),
        ("for", "system_time") => Some("a table's alias goes last: `JOIN t FOR SYSTEM_TIME AS OF PROCTIME() AS x`"),
        _ => None,
    })
}
