//! A page of the dead-letter topic, from its end towards its start, read in bounded time and memory.
//!
//! A cursor has an offset for each partition, before which the next page lies.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, SecondsFormat};
use schemars::JsonSchema;
use serde::Serialize;

use crate::broker::{BrokerError, Partition, Record};
use crate::plan::{Plan, RelationId};
use crate::read::{Grant, QueryError};
use crate::runtime::Instance;

const TIMEOUT: Duration = Duration::from_secs(5);
/// A page that is not full by then ends with the span of offsets that is being read.
const SEARCH_TIME: Duration = Duration::from_secs(2);
const MAX_SPAN: i64 = 50_000;
const POLL_PAUSE: Duration = Duration::from_millis(20);
/// What is given of a key, a value or a header.
const EXCERPT_BYTES: usize = 4 << 10;

#[derive(Serialize, JsonSchema)]
pub struct DeadLetters {
    topic: String,
    /// The newest first.
    dead_letters: Vec<DeadLetter>,
    /// False if time ran out, so that some may be missing.
    complete: bool,
    /// The `cursor` for older ones, or null if there are none.
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct DeadLetter {
    /// Its own `topic:partition:offset`.
    position: String,
    /// When it was written.
    #[schemars(extend("format" = "date-time"))]
    time: Option<String>,
    /// What was wrong.
    reason: Option<String>,
    /// The view that failed, unless decoding did.
    view: Option<String>,
    /// Where the record was read, if the row comes from one record.
    source: Option<String>,
    topic: Option<String>,
    partition: Option<i32>,
    offset: Option<i64>,
    key: Option<Excerpt>,
    value: Option<Excerpt>,
}

#[derive(Serialize, JsonSchema)]
struct Excerpt {
    #[schemars(extend("enum" = ["utf-8", "base64"]))]
    encoding: &'static str,
    /// Up to the first 4 KiB.
    data: String,
    /// The size of the whole.
    bytes: usize,
    /// Whether `data` is only the start.
    truncated: bool,
}

impl Excerpt {
    fn of(whole: &[u8]) -> Self {
        let (encoding, data) = match str::from_utf8(whole) {
            Ok(text) => ("utf-8", text[..text.floor_char_boundary(EXCERPT_BYTES)].to_owned()),
            Err(_) => ("base64", STANDARD.encode(&whole[..whole.len().min(EXCERPT_BYTES)])),
        };
        Self { encoding, data, bytes: whole.len(), truncated: whole.len() > EXCERPT_BYTES }
    }
}

impl DeadLetter {
    fn read(from: &Partition, record: &dyn Record) -> Self {
        // Ours come last, in a fixed order. The record's own may have the same names.
        let mut headers = record.headers();
        let [reason, _, view, offset, partition, topic, source] =
            ["reason", "cut-from-bytes", "view", "offset", "partition", "topic", "source"].map(|wanted| {
                let value = headers.pop_if(|(name, _)| name == wanted)?.1?;
                Some(String::from_utf8_lossy(&value[..value.len().min(EXCERPT_BYTES)]).into_owned())
            });
        let time = record.timestamp().and_then(DateTime::from_timestamp_millis);
        Self {
            position: format!("{from}:{}", record.offset()),
            time: time.map(|at| at.to_rfc3339_opts(SecondsFormat::Millis, true)),
            reason,
            view,
            topic: topic.filter(|_| source.is_some()),
            source,
            partition: partition.and_then(|text| text.parse().ok()),
            offset: offset.and_then(|text| text.parse().ok()),
            key: record.key().map(Excerpt::of),
            value: record.value().map(Excerpt::of),
        }
    }
}

pub struct DeadLetterSearch {
    pub limit: usize,
    pub source: Option<String>,
    pub view: Option<String>,
    pub cursor: Option<String>,
    pub grant: Arc<Grant>,
}

impl DeadLetterSearch {
    /// Blocks. A failure is the caller's alone: the reader is its own, so the instance goes on.
    pub fn run(&self, instance: &Instance) -> Result<DeadLetters, QueryError> {
        let topic = &instance.plan.topics.dead_letters;
        let ends = self.cursor.iter().flat_map(|cursor| cursor.split('.')).map(str::parse);
        let ends: Result<Vec<i64>, _> = ends.collect();
        let ends = ends.map_err(|_| QueryError::Invalid("`cursor` is not one that a page gave".to_owned()))?;
        let mut tail = Tail { instance, search: self, began: instance.clock.uptime(), partitions: BTreeMap::new() };
        let complete = tail.read(&ends).map_err(|error| {
            QueryError::Unavailable(match error {
                BrokerError::Refused(_) => format!("listing dead letters needs Read on the topic {topic}: {error}"),
                _ => error.to_string(),
            })
        })?;
        let dead_letters = Vec::from_iter(std::iter::from_fn(|| tail.take_newest()).take(self.limit));
        Ok(DeadLetters { topic: topic.to_string(), dead_letters, complete, next: tail.cursor() })
    }

    fn is_met_by(&self, letter: &DeadLetter) -> bool {
        let meets = |wanted: &Option<String>, name: &Option<String>| {
            wanted.as_ref().is_none_or(|wanted| name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(wanted)))
        };
        meets(&self.source, &letter.source) && meets(&self.view, &letter.view)
    }

    /// A view's dead letter can quote any of its inputs. One with no source may be of a revision that had others.
    fn may_show(&self, letter: &DeadLetter, plan: &Plan) -> bool {
        if self.grant.may_read_all() {
            return true;
        }
        let may_read = |relation: RelationId| self.grant.may_read(&plan.relations[relation].name);
        let may_read_view = |name: &String| {
            let revisions = plan.relations.keys().filter(|&view| plan.relations[view].name.eq_ignore_ascii_case(name));
            self.grant.may_read(name) && revisions.flat_map(|view| plan.upstream_of(view)).all(may_read)
        };
        letter.source.as_ref().is_some_and(|source| self.grant.may_read(source))
            && letter.view.iter().all(may_read_view)
    }
}

struct Tail<'a> {
    instance: &'a Instance,
    search: &'a DeadLetterSearch,
    began: Duration,
    partitions: BTreeMap<Partition, Progress>,
}

/// One partition, read from its end towards its start.
struct Progress {
    unread: Range<i64>,
    /// The last that were found, by offset. One more than a page takes is kept, for the next page to begin with.
    found: BTreeMap<i64, DeadLetter>,
}

impl Tail<'_> {
    /// Reads what lies before `ends`. Says whether it has missed nothing.
    fn read(&mut self, ends: &[i64]) -> Result<bool, BrokerError> {
        let broker = &self.instance.broker;
        let topic = &self.instance.plan.topics.dead_letters;
        let info = broker.describe_topics(std::slice::from_ref(topic))?.pop().flatten();
        let info = info.ok_or_else(|| BrokerError::Unavailable(format!("topic {topic} does not exist")))?;
        let partitions: Vec<_> = (0..info.partitions).map(|index| Partition::new(topic, index)).collect();
        for (mut unread, partition) in broker.bounds(&partitions)?.into_iter().zip(partitions) {
            unread.end = ends.get(partition.index as usize).map_or(unread.end, |&end| end.min(unread.end));
            self.partitions.insert(partition, Progress { unread, found: BTreeMap::new() });
        }
        // Each dead letter may be followed by a commit marker.
        let mut span = 2 * (self.search.limit as i64 + 1);
        loop {
            let spans = self.take_spans(span);
            if spans.is_empty() {
                return Ok(true);
            }
            let is_whole = self.read_spans(spans)?;
            if !is_whole || self.instance.clock.uptime() > self.began + SEARCH_TIME {
                return Ok(is_whole);
            }
            span = MAX_SPAN.min(8 * span);
        }
    }

    /// The last `span` unread offsets of each partition that has not given enough.
    fn take_spans(&mut self, span: i64) -> BTreeMap<Partition, Range<i64>> {
        let mut spans = BTreeMap::new();
        for (partition, Progress { unread, found }) in &mut self.partitions {
            if found.len() <= self.search.limit && !unread.is_empty() {
                let start = unread.start.max(unread.end - span);
                spans.insert(partition.clone(), start..unread.end);
                unread.end = start;
            }
        }
        spans
    }

    /// Says whether it finished in time.
    fn read_spans(&mut self, mut spans: BTreeMap<Partition, Range<i64>>) -> Result<bool, BrokerError> {
        let mut reader = self.instance.broker.reader()?;
        reader.assign(&Vec::from_iter(spans.iter().map(|(partition, span)| (partition.clone(), span.start))))?;
        while !spans.is_empty() && self.instance.clock.uptime() < self.began + TIMEOUT {
            let batches = reader.poll()?;
            if batches.is_empty() {
                std::thread::park_timeout(POLL_PAUSE);
            }
            for batch in batches {
                let Some(end) = spans.get(batch.partition).map(|span| span.end) else { continue };
                for &record in batch.records.iter().filter(|record| record.offset() < end) {
                    self.consider(batch.partition, record);
                }
                if batch.next >= end {
                    spans.remove(batch.partition);
                }
            }
        }
        Ok(spans.is_empty())
    }

    fn consider(&mut self, partition: &Partition, record: &dyn Record) {
        let letter = DeadLetter::read(partition, record);
        let is_wanted = self.search.is_met_by(&letter) && self.search.may_show(&letter, &self.instance.plan);
        let Some(progress) = self.partitions.get_mut(partition).filter(|_| is_wanted) else { return };
        progress.found.insert(record.offset(), letter);
        if progress.found.len() > self.search.limit + 1 {
            progress.found.pop_first();
        }
    }

    /// A partition's come in the order of their offsets, whatever their times, so that a cursor passes over none.
    fn take_newest(&mut self) -> Option<DeadLetter> {
        let lasts = self.partitions.values_mut().filter_map(|progress| progress.found.last_entry());
        lasts.max_by(|one, other| one.get().time.cmp(&other.get().time)).map(|last| last.remove())
    }

    /// For what has not been taken.
    fn cursor(&self) -> Option<String> {
        let has_more = |progress: &Progress| !progress.found.is_empty() || !progress.unread.is_empty();
        let end = |progress: &Progress| progress.found.keys().last().map_or(progress.unread.end, |last| last + 1);
        let ends = Vec::from_iter(self.partitions.values().map(|progress| end(progress).to_string()));
        self.partitions.values().any(has_more).then(|| ends.join("."))
    }
}
