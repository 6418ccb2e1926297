//! From YAML to the model: the top level, sources and views.

use std::collections::HashSet;
use std::time::Duration;

use super::fields::Fields;
use super::{
    Diagnostics, KeyFormat, Length, META_COLUMNS, Node, OnError, Scalar, Source, SourceKind, Start, TimestampUnit,
    Topology, View, column_type, did_you_mean, test_case, yaml,
};
use crate::change::{Column, find_name};

pub const MAX_FILE_BYTES: u64 = 4 << 20;
const DEFAULT_IDLE_AFTER: Duration = Duration::from_secs(60);
const MAX_TASKS: u32 = 1024;
const MAX_PARTITIONS: u32 = 100_000;
const MAX_TOPIC_LENGTH: usize = 249;
/// An application's name and a view's must fit in one topic name together.
const MAX_NAME_LENGTH: usize = 100;

const SOURCE_KEYS: [&str; 15] = [
    "kind",
    "topic",
    "columns",
    "format",
    "key",
    "key_format",
    "time",
    "timestamp_unit",
    "start",
    "on_error",
    "ttl",
    "idle_after",
    "advance_when_idle",
    "append",
    "partitions",
];
const VIEW_KEYS: [&str; 12] = [
    "sql",
    "topic",
    "format",
    "key_format",
    "partitions",
    "topic_config",
    "key",
    "grace",
    "retention",
    "emit",
    "ttl",
    "revision",
];
const ON_ERROR: [(&str, OnError); 2] = [("dead_letter", OnError::DeadLetter), ("fail", OnError::Fail)];

/// Reads as much as it can of `text`. `variable` looks up the environment.
pub fn read(text: &str, variable: &dyn Fn(&str) -> Option<String>, diagnostics: &mut Diagnostics) -> Topology {
    match yaml::parse(text, diagnostics) {
        Some(root) => Reader { variable, report: diagnostics, names: HashSet::new() }.topology(&root),
        None => Topology::default(),
    }
}

struct Reader<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    report: &'a mut Diagnostics,
    names: HashSet<String>,
}

impl Reader<'_> {
    fn topology(&mut self, root: &Node) -> Topology {
        let fields =
            self.report.fields(root, "a topology", &["application", "tasks", "on_error", "sources", "views", "tests"]);
        let mut topology = Topology::default();
        match fields.get("application") {
            Some(node) => topology.application = self.topic_name(node, MAX_NAME_LENGTH).unwrap_or_default(),
            None => self.report.error(root.span(), "`application` is missing", "name it: `application: my-app`"),
        }
        topology.tasks = fields.get("tasks").and_then(|node| self.report.number(node, 1..=MAX_TASKS));
        topology.on_error = self.choice(&fields, "on_error", &ON_ERROR, &[]).unwrap_or_default();

        let sources = self.entries(&fields, "sources");
        if sources.is_empty() {
            let span = fields.key_span("sources").unwrap_or(root.span());
            self.report.error(span, "the topology has no `sources`", "add one, with its `columns`");
        }
        for (name, node) in sources {
            match self.name(name).and_then(|()| self.source(name, node, topology.on_error)) {
                Some(source) => topology.sources.push(source),
                None => topology.unreadable.push(name.text.clone()),
            }
        }
        for (name, node) in self.entries(&fields, "views") {
            match self.name(name).and_then(|()| self.view(name, node)) {
                Some(view) => topology.views.push(view),
                None => topology.unreadable.push(name.text.clone()),
            }
        }
        if let Some(tests) = fields.get("tests") {
            topology.tests = test_case::read(tests, &topology, self.report);
        }
        topology
    }

    fn entries<'n>(&mut self, fields: &Fields<'n>, key: &str) -> &'n [(Scalar, Node)] {
        fields.get(key).map_or(&[], |node| self.report.entries(node, &format!("`{key}`")))
    }

    fn choice<T: Copy>(
        &mut self,
        fields: &Fields,
        key: &str,
        choices: &[(&str, T)],
        unsupported: &[&str],
    ) -> Option<T> {
        self.report.choice(fields.get(key)?, choices, unsupported)
    }

    fn refuse(&mut self, fields: &Fields, keys: &[&str], hint: &str) {
        for (key, span) in keys.iter().filter_map(|key| Some((key, fields.key_span(key)?))) {
            self.report.error(span, format!("`{key}` is not supported yet"), hint);
        }
    }

    /// Names go into SQL, URLs and topic names, so they keep to what all three allow.
    fn name(&mut self, name: &Scalar) -> Option<()> {
        let Scalar { text, span, .. } = name;
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if text.is_empty() || text.len() > MAX_NAME_LENGTH || !text.chars().all(allowed) {
            let hint = format!("use up to {MAX_NAME_LENGTH} letters, digits, `_` and `-`; `topic` can name any topic");
            self.report.error(span, format!("`{text}` cannot name a source or view"), hint);
        } else if !self.names.insert(text.to_lowercase()) {
            self.report.error(span, format!("`{text}` is defined twice"), "names match in any letter case; rename one");
        } else {
            return Some(());
        }
        None
    }

    fn topic_name(&mut self, node: &Node, max_length: usize) -> Option<String> {
        let name = self.report.expanded(node, self.variable)?;
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if matches!(name.as_str(), "" | "." | "..") || name.len() > max_length || !name.chars().all(allowed) {
            let hint = format!("use up to {max_length} letters, digits, `.`, `_` and `-`");
            self.report.error(node.span(), format!("`{name}` cannot be part of a Kafka topic's name"), hint);
            return None;
        }
        Some(name)
    }

    fn source(&mut self, name: &Scalar, node: &Node, on_error: OnError) -> Option<Source> {
        let fields = self.report.fields(node, "a source", &SOURCE_KEYS);
        let kinds = [("stream", SourceKind::Stream), ("table", SourceKind::Table)];
        let starts = [("earliest", Start::Earliest), ("latest", Start::Latest)];
        let formats = ["avro", "protobuf", "text", "debezium-json", "debezium-avro"];
        self.choice(&fields, "format", &[("json", ())], &formats);

        self.refuse(&fields, &["append", "partitions"], "it belongs to `kind: journal`, which this version lacks");
        let idle_after = match fields.get("idle_after") {
            None => Some(DEFAULT_IDLE_AFTER),
            Some(Node::Scalar(word)) if word.text.eq_ignore_ascii_case("never") => None,
            Some(node) => self.report.duration(node),
        };
        let topic = fields.get("topic").and_then(|node| self.topic_name(node, MAX_TOPIC_LENGTH));
        let mut source = Source {
            name: name.text.clone(),
            span: name.span.clone(),
            kind: self.choice(&fields, "kind", &kinds, &["journal"]).unwrap_or(SourceKind::Stream),
            topic: topic.unwrap_or_else(|| name.text.clone()),
            columns: Vec::new(),
            required: Vec::new(),
            key: Vec::new(),
            key_format: KeyFormat::Text,
            time: fields.get("time").and_then(|node| self.report.scalar(node).cloned()),
            timestamp_unit: self.choice(&fields, "timestamp_unit", &TimestampUnit::CHOICES, &[]).unwrap_or_default(),
            start: self.choice(&fields, "start", &starts, &[]).unwrap_or(Start::Earliest),
            on_error: self.choice(&fields, "on_error", &ON_ERROR, &[]).unwrap_or(on_error),
            ttl: fields.get("ttl").and_then(|node| self.report.duration(node)),
            idle_after,
            advance_when_idle: fields
                .get("advance_when_idle")
                .and_then(|node| self.report.boolean(node))
                .unwrap_or(false),
        };
        if let Some(span) = fields.key_span("ttl").filter(|_| source.kind != SourceKind::Table) {
            self.report.error(
                span,
                "`ttl` deletes a table's rows, and this is a stream",
                "add `kind: table`, or remove it",
            );
        }
        if let Some(span) =
            fields.key_span("advance_when_idle").filter(|_| source.advance_when_idle && idle_after.is_none())
        {
            self.report.warning(
                span,
                "`advance_when_idle` has no effect with `idle_after: never`",
                "remove one of them",
            );
        }
        let declared = self.entries(&fields, "columns");
        let columns_read = self.columns(declared, &mut source);
        let key_format = self.choice(&fields, "key_format", &KeyFormat::CHOICES, &["avro", "protobuf"]);
        self.key(&fields, declared, &mut source);
        source.key_format = key_format.unwrap_or(KeyFormat::default_for(source.key.len()));
        columns_read?;
        if let Some(node) = key_format.and(fields.get("key_format")) {
            let key: Vec<&Column> = source.key.iter().map(|&column| &source.columns[column]).collect();
            if fields.get("key").is_none() {
                self.report.error(node.span(), "`key_format` has no `key` to read", "name the key's column in `key`");
            } else if let Some(misfit) = source.key_format.misfit(&key).filter(|_| !key.is_empty()) {
                self.report.error(node.span(), misfit, "`json` holds any key");
            }
        }
        Some(source)
    }

    fn columns(&mut self, declared: &[(Scalar, Node)], source: &mut Source) -> Option<()> {
        if declared.is_empty() {
            self.report.error(
                &source.span,
                format!("`{}` has no `columns`", source.name),
                "add `columns: {name: type}`",
            );
            return None;
        }
        let mut cut_at_comma = false;
        for (name, node) in declared {
            // `{a: decimal(10,2)}` is two entries to YAML. The first is reported; the rest are its remains.
            if cut_at_comma && node.is_null() {
                continue;
            }
            if META_COLUMNS.iter().any(|meta| meta.eq_ignore_ascii_case(&name.text)) {
                self.report.error(
                    &name.span,
                    format!("`{}` is built in", name.text),
                    "every source has it; remove it here",
                );
                continue;
            }
            let Some(text) = self.report.scalar(node) else { continue };
            cut_at_comma = text.text.matches(['(', '<']).count() > text.text.matches([')', '>']).count();
            match column_type::parse(&text.text) {
                Ok((ty, required)) => {
                    source.columns.push(Column::new(&name.text, ty));
                    source.required.push(required);
                }
                Err(error) => self.report.error(&text.span, error.message, error.hint),
            }
        }
        (source.columns.len() == declared.len()).then_some(())
    }

    fn key(&mut self, fields: &Fields, declared: &[(Scalar, Node)], source: &mut Source) {
        let names = declared.iter().map(|(name, _)| name.text.as_str());
        let key = fields.get("key").map(|node| self.report.names(node)).unwrap_or_default();
        for Scalar { text, span, .. } in &key {
            match find_name(names.clone(), text) {
                Some(column) if !source.key.contains(&column) => source.key.push(column),
                Some(_) => self.report.error(span, format!("`{text}` is in the key twice"), "keep one of them"),
                None => self.report.error(
                    span,
                    format!("the key `{text}` is not a column"),
                    did_you_mean(text, names.clone()),
                ),
            }
        }
        if source.kind == SourceKind::Table && key.is_empty() {
            let hint = "add `key`: the column, or list of columns, that the record key holds";
            self.report.error(&source.span, format!("the table `{}` has no `key`", source.name), hint);
        }
    }

    fn view(&mut self, name: &Scalar, node: &Node) -> Option<View> {
        let bare;
        let node = if let Node::Scalar(sql) = node {
            let mut key = sql.clone();
            "sql".clone_into(&mut key.text);
            bare = Node::Map(vec![(key, node.clone())], sql.span.clone());
            &bare
        } else {
            node
        };
        let fields = self.report.fields(node, "a view", &VIEW_KEYS);
        self.choice(&fields, "format", &[("json", ())], &["avro", "text"]);
        let is_final = self.choice(&fields, "emit", &[("changes", false), ("final", true)], &[]) == Some(true);
        let [grace, retention, ttl] = ["grace", "retention", "ttl"].map(|key| {
            let micros = self.report.duration(fields.get(key)?).map_or(0, |length| length.as_micros() as i64);
            Some(Length { micros, span: fields.key_span(key)?.clone() })
        });
        if fields.get("topic").is_none() {
            for key in ["key_format", "partitions", "topic_config"] {
                if let Some(span) = fields.key_span(key) {
                    self.report.warning(
                        span,
                        format!("`{key}` has no effect without `topic`"),
                        "add `topic`, or remove it",
                    );
                }
            }
        }
        let topic =
            fields.get("topic").and_then(|node| Some((self.topic_name(node, MAX_TOPIC_LENGTH)?, node.span().clone())));
        let key_format = self.choice(&fields, "key_format", &KeyFormat::CHOICES, &["avro", "protobuf"]);
        let topic_config = (self.entries(&fields, "topic_config").iter())
            .filter_map(|(key, value)| Some((key.text.clone(), self.report.scalar(value)?.text.clone())))
            .collect();
        let key = fields.get("key").map(|node| self.report.names(node)).unwrap_or_default();
        let partitions = fields.get("partitions").and_then(|node| self.report.number(node, 1..=MAX_PARTITIONS));
        let revision = fields.get("revision").and_then(|node| self.report.number(node, 1..=1_000_000)).unwrap_or(1);
        let Some(sql) = fields.get("sql") else {
            self.report.error(&name.span, format!("`{}` has no `sql`", name.text), "add `sql: SELECT ...`");
            return None;
        };
        Some(View {
            name: name.text.clone(),
            span: name.span.clone(),
            sql: self.report.scalar(sql)?.clone(),
            topic,
            key,
            key_format: key_format.zip(fields.get("key_format").map(|node| node.span().clone())),
            partitions,
            topic_config,
            revision,
            grace,
            retention,
            ttl,
            emits_final: fields.key_span("emit").filter(|_| is_final).cloned(),
        })
    }
}
