//! From YAML to the model: the top level and views.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};

use super::fields::Fields;
use super::{
    Diagnostics, Format, KeyFormat, Length, Node, OnError, Scalar, SinkSettings, Topology, View, read_tests, yaml,
};

pub const MAX_FILE_BYTES: u64 = 4 << 20;
pub(super) const MAX_TASKS: u32 = 1024;
pub(super) const MAX_PARTITIONS: u32 = 100_000;
pub(super) const MAX_REVISION: u32 = 1_000_000;
pub(super) const MAX_TOPIC_LENGTH: usize = 249;
/// An application's name and a view's must fit in one topic name together.
pub(super) const MAX_NAME_LENGTH: usize = 100;

const VIEW_KEYS: [&str; 16] = [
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
    "renamed_from",
    "republish",
    "indexes",
    "sink",
];
pub(super) const ON_ERROR: [(&str, OnError); 2] = [("dead_letter", OnError::DeadLetter), ("fail", OnError::Fail)];

pub fn is_plain_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

/// Reads as much as it can of `text`. `variable` looks up the environment.
pub fn read(text: &str, variable: &dyn Fn(&str) -> Option<String>, diagnostics: &mut Diagnostics) -> Topology {
    let Some(root) = yaml::parse(text, diagnostics) else { return Topology::default() };
    let variables = RefCell::new(BTreeMap::new());
    let look_up_and_record = |name: &str| -> Option<String> {
        let value = variable(name)?;
        variables.borrow_mut().insert(name.to_owned(), value.clone());
        Some(value)
    };
    let topology = Reader { variable: &look_up_and_record, report: diagnostics, names: HashSet::new() }.topology(&root);
    Topology { variables: variables.take(), ..topology }
}

pub(super) struct Reader<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    pub report: &'a mut Diagnostics,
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
        topology.on_error = self.choice(&fields, "on_error", &ON_ERROR).unwrap_or_default();

        let sources = self.entries(&fields, "sources");
        if sources.is_empty() {
            let span = fields.key_span("sources").unwrap_or(root.span());
            self.report.error(span, "the topology has no `sources`", "add one, with its `columns`");
        }
        for (name, node) in sources {
            let source = if self.declare_name(name) { self.source(name, node, topology.on_error) } else { None };
            match source {
                Some(source) => topology.sources.push(source),
                None => topology.unreadable.push(name.text.clone()),
            }
        }
        for (name, node) in self.entries(&fields, "views") {
            let view = if self.declare_name(name) { self.view(name, node) } else { None };
            match view {
                Some(view) => topology.views.push(view),
                None => topology.unreadable.push(name.text.clone()),
            }
        }
        self.check_former_names(&topology.views);
        for source in &mut topology.sources {
            source.has_key_format |= topology.views.iter().any(|view| view.publishes_text_keys_to(&source.topic));
        }
        if let Some(tests) = fields.get("tests") {
            topology.tests = read_tests::read(tests, &topology, self.report);
        }
        topology
    }

    fn check_former_names(&mut self, views: &[View]) {
        for Scalar { text, span, .. } in views.iter().filter_map(|view| view.renamed_from.as_ref()) {
            let is_free = self.names.insert(text.to_lowercase());
            if !is_free {
                let hint = "only one view can have a name's state; remove `renamed_from` once the rename is deployed";
                self.report.error(span, format!("`{text}` is still in use"), hint);
            }
        }
    }

    pub(super) fn entries<'n>(&mut self, fields: &Fields<'n>, key: &str) -> &'n [(Scalar, Node)] {
        fields.get(key).map_or(&[], |node| self.report.entries(node, &format!("`{key}`")))
    }

    pub(super) fn choice<T: Copy>(&mut self, fields: &Fields, key: &str, choices: &[(&str, T)]) -> Option<T> {
        self.report.choice(fields.get(key)?, choices)
    }

    /// Names go into SQL, URLs and topic names, so they keep to what all three allow.
    /// False if this one does not, or is taken.
    fn declare_name(&mut self, name: &Scalar) -> bool {
        let Scalar { text, span, .. } = name;
        if !is_plain_name(text) || text.len() > MAX_NAME_LENGTH {
            let hint = format!("use up to {MAX_NAME_LENGTH} letters, digits, `_` and `-`; `topic` can name any topic");
            self.report.error(span, format!("`{text}` cannot name a source or view"), hint);
            return false;
        }
        let is_new = self.names.insert(text.to_lowercase());
        if !is_new {
            self.report.error(span, format!("`{text}` is defined twice"), "names match in any letter case; rename one");
        }
        is_new
    }

    pub(super) fn topic_name(&mut self, node: &Node, max_length: usize) -> Option<String> {
        let name = self.report.expanded(node, self.variable)?;
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if matches!(name.as_str(), "" | "." | "..") || name.len() > max_length || !name.chars().all(allowed) {
            let hint = format!("use up to {max_length} letters, digits, `.`, `_` and `-`");
            self.report.error(node.span(), format!("`{name}` cannot be part of a Kafka topic's name"), hint);
            return None;
        }
        Some(name)
    }

    /// A duration that cannot be read is reported, and counts as zero, so that nothing else reports it as missing.
    fn length(&mut self, fields: &Fields, key: &str) -> Option<Length> {
        let duration = self.report.duration(fields.get(key)?).unwrap_or_default();
        Some(Length { micros: duration.as_micros() as i64, span: fields.key_span(key)?.clone() })
    }

    fn warn_of_topic_settings(&mut self, fields: &Fields) {
        for key in ["format", "key_format", "partitions", "topic_config"] {
            if let Some(span) = fields.key_span(key) {
                self.report.warning(
                    span,
                    format!("`{key}` has no effect without `topic`"),
                    "add `topic`, or remove it",
                );
            }
        }
    }

    fn sink(&mut self, view: &Fields) -> Option<SinkSettings> {
        let span = view.key_span("sink")?.clone();
        let fields = self.report.fields(view.get("sink")?, "a sink", &["connection", "table"]);
        let (Some(connection), Some(table)) = (fields.get("connection"), fields.get("table")) else {
            let hint = "write `sink: {connection: shop, table: public.customers}`";
            self.report.error(&span, "a sink needs a `connection` and a `table`", hint);
            return None;
        };
        let name = &self.report.scalar(connection)?.text;
        if !is_plain_name(name) {
            let hint =
                "give a name here, and its URL with `--connection NAME=URL`, since the topology is kept in Kafka";
            self.report.error(connection.span(), "this is not the name of a connection", hint);
            return None;
        }
        let table = (self.report.expanded(table, self.variable)?, table.span().clone());
        Some(SinkSettings { span, connection: name.clone(), table })
    }

    fn view(&mut self, name: &Scalar, node: &Node) -> Option<View> {
        // A view may be just its SQL, which is short for `{sql: ...}`.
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
        let format = self.choice(&fields, "format", &Format::CHOICES[..Format::Protobuf as usize]);
        let is_final = self.choice(&fields, "emit", &[("changes", false), ("final", true)]) == Some(true);
        let grace = self.length(&fields, "grace");
        let retention = self.length(&fields, "retention");
        let ttl = self.length(&fields, "ttl");
        if fields.get("topic").is_none() {
            self.warn_of_topic_settings(&fields);
        }
        let topic =
            fields.get("topic").and_then(|node| Some((self.topic_name(node, MAX_TOPIC_LENGTH)?, node.span().clone())));
        let key_format = self.choice(&fields, "key_format", &KeyFormat::CHOICES[..KeyFormat::Protobuf as usize]);
        let mut topic_config = BTreeMap::new();
        for (setting, value) in self.entries(&fields, "topic_config") {
            if let Some(value) = self.report.scalar(value) {
                topic_config.insert(setting.text.clone(), value.text.clone());
            }
        }
        let key = fields.get("key").map(|node| self.report.names(node)).unwrap_or_default();
        let partitions = fields.get("partitions").and_then(|node| self.report.number(node, 1..=MAX_PARTITIONS));
        let revision = fields.get("revision").and_then(|node| self.report.number(node, 1..=MAX_REVISION)).unwrap_or(1);
        let indexes = fields.get("indexes").map(|node| self.report.indexes(node)).unwrap_or_default();
        let sink = self.sink(&fields);
        let Some(sql) = fields.get("sql") else {
            self.report.error(&name.span, format!("`{}` has no `sql`", name.text), "add `sql: SELECT ...`");
            return None;
        };
        Some(View {
            name: name.text.clone(),
            span: name.span.clone(),
            sql: self.report.scalar(sql)?.clone(),
            topic,
            format: format.zip(fields.get("format").map(|node| node.span().clone())),
            key,
            key_format: key_format.zip(fields.get("key_format").map(|node| node.span().clone())),
            partitions,
            topic_config,
            revision,
            renamed_from: fields.get("renamed_from").and_then(|node| self.report.scalar(node)).cloned(),
            republishes: fields.get("republish").and_then(|node| self.report.boolean(node)).unwrap_or(false),
            grace,
            retention,
            ttl,
            emits_final: fields.key_span("emit").filter(|_| is_final).cloned(),
            indexes,
            sink,
        })
    }
}
