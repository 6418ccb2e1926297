//! Checks that a view can be kept in a PostgreSQL table, and reads that table's name.

use sqlparser::ast::Ident;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;

use crate::plan::{POSITIONS_TABLE, Sink, Table, TableName};
use crate::row::Column;
use crate::sql::Problem;
use crate::topology::{SinkSettings, View};

/// PostgreSQL cuts longer names short.
const MAX_NAME_BYTES: usize = 63;

pub fn sink_of_view(view: &View, columns: &[Column], table: Option<&Table>) -> Result<Option<Sink>, Problem> {
    let Some(SinkSettings { span, connection, table: (name, name_span) }) = &view.sink else { return Ok(None) };
    check_view(columns, table).map_err(|problem| problem.in_file(span))?;
    let table = table_name(name).map_err(|problem| problem.in_file(name_span))?;
    Ok(Some(Sink { connection: connection.clone(), table }))
}

fn fits(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\0')
}

fn check_view(columns: &[Column], table: Option<&Table>) -> Result<(), Problem> {
    let Some(table) = table else {
        let hint = "group its rows, or keep one for each key with DISTINCT ON";
        return Err(Problem::new("only a table can have a sink, and this view is a stream", hint));
    };
    if table.key.is_none() {
        let hint = "select its key's columns too; `viewstream explain` shows what its rows are stored by";
        return Err(Problem::new("a sink needs a key, and this view has none among its columns", hint));
    }
    if table.may_collide || table.may_share_any_key {
        let hint = "give the sink to a view that groups its rows";
        return Err(Problem::new("a sink needs a key, and rows of a FULL JOIN can share one", hint));
    }
    match columns.iter().find(|column| !fits(&column.name)) {
        Some(column) => Err(Problem::new(
            format!("PostgreSQL cannot have a column named `{}`", column.name),
            format!("give it a name of up to {MAX_NAME_BYTES} bytes, with AS"),
        )),
        None => Ok(()),
    }
}

fn table_name(text: &str) -> Result<TableName, Problem> {
    let parsed =
        Parser::new(&PostgreSqlDialect {}).try_with_sql(text).and_then(|mut it| it.parse_multipart_identifier());
    let folded = |part: Ident| if part.quote_style.is_some() { part.value } else { part.value.to_ascii_lowercase() };
    let mut parts = Vec::from_iter(parsed.unwrap_or_default().into_iter().map(folded));
    let is_valid = parts.len() <= 2 && parts.iter().all(|part| fits(part));
    let Some(name) = parts.pop().filter(|_| is_valid) else {
        let hint = format!(
            "write it as in SQL, such as customers or shop.\"Top-Ten\", with up to {MAX_NAME_BYTES} bytes in each part"
        );
        return Err(Problem::new(format!("`{text}` is not the name of a table"), hint));
    };
    if name == POSITIONS_TABLE {
        return Err(Problem::new(format!("`{name}` is where sinks keep their positions"), "choose another name"));
    }
    Ok(TableName { schema: parts.pop(), name })
}
