//! `viewstream replay`: the engine over files. A line is a record's value.

mod json_lines;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use typed_index_collections::{TiSlice, TiVec};

use super::exit::Exit;
use super::load::load;
use super::output::{Output, Printer};
use crate::broker::{Broker, MAX_RECORD_BYTES, Partition, ProduceBatch, ProducerRecord};
use crate::format::text::read_timestamp;
use crate::plan::{Plan, RelationId};
use crate::read::read_all;
use crate::row::find_name;
use crate::runtime::{Clock, Embedded, SystemClock, moment_at};
use crate::sql::Streams;
use crate::task::{Failure, Moment};
use crate::topology::{Source, SourceKind, did_you_mean};

/// This much is processed at a time, and then freed, so that memory does not grow with the input.
const CHUNK_BYTES: usize = 4 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// What a record takes in memory besides its line.
const LINE_OVERHEAD: usize = 200;
const MAX_LINE_BYTES: usize = MAX_RECORD_BYTES / 2;

#[derive(Args)]
pub struct Replay {
    file: PathBuf,
    /// A JSON Lines file for a source, or - for standard input
    #[arg(value_name = "SOURCE=PATH", required = true)]
    inputs: Vec<String>,
    /// Print only this view; may be repeated
    #[arg(long, value_name = "NAME")]
    view: Vec<String>,
    #[arg(long, value_enum, default_value = "table")]
    output: Output,
    /// What now() is, and when the records arrive [default: now() is the latest event time]
    #[arg(long, value_name = "TIME", value_parser = read_timestamp)]
    now: Option<i64>,
}

struct Input<'a> {
    source: &'a Source,
    path: &'a str,
    reader: Box<dyn Read>,
    /// Unknown for standard input.
    bytes: Option<u64>,
}

/// The records made of some lines of a file.
#[derive(Default)]
struct Chunk {
    records: Vec<ProducerRecord>,
    bytes: usize,
    is_last: bool,
}

struct Replayer {
    engine: Embedded,
    printers: Vec<(RelationId, Printer)>,
    progress: ProgressBar,
    timestamp: i64,
    /// Whether the file being read has had a line that is not blank.
    has_read_a_line: bool,
    /// For the chunk being processed: its first offset, and each record's line.
    first_offset: i64,
    lines: Vec<u64>,
}

impl Replay {
    pub fn execute(self) -> Result<(), Exit> {
        let plan = load(&self.file, Streams::Captured)?.plan;
        let names: TiVec<RelationId, &str> = plan.relations.iter().map(|relation| relation.name.as_str()).collect();
        let shown = self.shown_views(&plan, &names)?;
        let inputs = self.open_inputs(&plan, &names)?;
        let progress = progress_bar(inputs.iter().map(|input| input.bytes).sum())?;
        let has_titles = self.view.len() != 1;
        let printers =
            shown.iter().map(|&view| (view, Printer::new(self.output, has_titles.then_some(names[view])))).collect();
        let timestamp = self.now.map_or_else(|| SystemClock::default().now_ms(), |micros| micros.div_euclid(1000));
        let follows_events = self.now.is_none() && plan.sources.iter().any(|source| source.time.is_some());
        let now_ms = if follows_events { 0 } else { timestamp };
        let moment = Moment { now_ms, follows_events, allows_idleness: false, ..moment_at(timestamp) };
        let mut replayer = Replayer {
            engine: Embedded::start(&plan, 1, moment)?,
            printers,
            progress,
            timestamp,
            has_read_a_line: false,
            first_offset: 0,
            lines: Vec::new(),
        };
        for Input { source, path, reader, .. } in inputs {
            // A source that has no time of its own must not drag the clock to the present.
            replayer.timestamp =
                if source.time.is_some() { timestamp } else { replayer.engine.instance.clock.now_ms() };
            replayer.replay_file(source, path, BufReader::new(reader))?;
        }
        replayer.engine.set_clock(|moment| moment.has_input_ended = true);
        replayer.engine.settle()?;
        replayer.drain("", "")?;
        replayer.progress.finish_and_clear();
        for (view, mut printer) in replayer.printers {
            if plan.relations[view].table.is_some() {
                read_all(&replayer.engine.instance, names[view], |row| printer.row(&row))?;
            }
            printer.finish()?;
        }
        Ok(())
    }

    /// `names` are those of the plan's relations.
    fn shown_views(&self, plan: &Plan, names: &TiSlice<RelationId, &str>) -> Result<Vec<RelationId>, Exit> {
        if self.view.is_empty() {
            return Ok(names.keys().filter(|&relation| !plan.is_source(relation)).collect());
        }
        let shown: Vec<RelationId> =
            self.view.iter().map(|name| resolve(name, "view", names)).collect::<Result<_, _>>()?;
        for &index in &shown {
            if plan.is_source(index) && plan.relations[index].table.is_none() {
                return Err(Exit::Usage(format!("`{}` is a stream source, not a view", names[index])));
            }
        }
        Ok(shown)
    }

    /// In the order in which to read them: tables first, and last the sources that wait for a table to load.
    fn open_inputs<'a>(&'a self, plan: &'a Plan, names: &TiSlice<RelationId, &str>) -> Result<Vec<Input<'a>>, Exit> {
        let mut inputs = Vec::new();
        for input in &self.inputs {
            let (name, path) =
                input.split_once('=').ok_or_else(|| Exit::Usage(format!("`{input}` is not SOURCE=PATH")))?;
            let source = &plan.sources[resolve(name, "source", &names[..plan.sources.next_key()])?];
            if path == "-" {
                inputs.push(Input { source, path, reader: Box::new(io::stdin()), bytes: None });
            } else {
                let file = File::open(path).map_err(|error| Exit::Usage(format!("cannot read {path}: {error}")))?;
                let bytes = file.metadata().ok().map(|metadata| metadata.len());
                inputs.push(Input { source, path, reader: Box::new(file), bytes });
            }
        }
        let held = plan.held_sources(plan.lookups());
        let is_held = |name: &str| plan.find(name).is_some_and(|source| held.contains(&source));
        inputs.sort_by_key(|input| (is_held(&input.source.name), input.source.kind != SourceKind::Table));
        Ok(inputs)
    }
}

fn resolve(name: &str, what: &str, among: &TiSlice<RelationId, &str>) -> Result<RelationId, Exit> {
    find_name(among.iter().copied(), name)
        .map(RelationId)
        .ok_or_else(|| Exit::Usage(format!("`{name}` is not a {what}; {}", did_you_mean(name, among))))
}

/// It draws only on a terminal, and only once there is more than one chunk.
fn progress_bar(total_bytes: Option<u64>) -> Result<ProgressBar, Exit> {
    let (bar, template) = match total_bytes {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes}, {bytes_per_sec}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}

impl Replayer {
    /// `line_number` is that of the last line read, and is kept so.
    fn read_chunk(
        &mut self,
        source: &Source,
        path: &str,
        reader: &mut impl BufRead,
        line_number: &mut u64,
    ) -> Result<Chunk, Exit> {
        let unreadable = |error: io::Error| Exit::Failure(format!("cannot read {path}: {error}"));
        let mut chunk = Chunk::default();
        self.lines.clear();
        while !chunk.is_last && chunk.bytes + chunk.records.len() * LINE_OVERHEAD < CHUNK_BYTES {
            let mut line = Vec::new();
            let length =
                reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line).map_err(unreadable)?;
            *line_number += 1;
            chunk.bytes += length;
            chunk.is_last = length == 0;
            if *line_number == 1 && line.starts_with(BYTE_ORDER_MARK) {
                line.drain(..BYTE_ORDER_MARK.len());
            }
            if !self.has_read_a_line && !line.trim_ascii().is_empty() {
                json_lines::check_first_line(source, path, &line)?;
                self.has_read_a_line = true;
            }
            if length == MAX_LINE_BYTES && !line.ends_with(b"\n") {
                reader.skip_until(b'\n').map_err(unreadable)?;
                writeln!(io::stderr(), "{path}:{line_number}: the line is longer than {} MiB", length >> 20)?;
                continue;
            }
            let is_blank = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii().is_empty();
            if is_blank {
                continue;
            }
            if line.ends_with(b"\n") {
                line.pop();
            }
            if line.ends_with(b"\r") {
                line.pop();
            }
            let record = ProducerRecord { timestamp: Some(self.timestamp), ..ProducerRecord::new(None, Some(line)) };
            chunk.records.push(record);
            self.lines.push(*line_number);
        }
        Ok(chunk)
    }

    fn replay_file(&mut self, source: &Source, path: &str, mut reader: impl BufRead) -> Result<(), Exit> {
        let topic = source.topic.as_str();
        self.has_read_a_line = false;
        let partition = Partition::new(&topic.into(), 0);
        let mut line_number = 0;
        loop {
            let Chunk { records, bytes, is_last } = self.read_chunk(source, path, &mut reader, &mut line_number)?;
            self.first_offset = self.engine.broker.bounds(std::slice::from_ref(&partition))?[0].end;
            self.engine.broker.append(ProduceBatch::to(partition.clone(), records))?;
            self.engine.settle().map_err(|failure| self.locate(&failure, topic, path))?;
            self.drain(topic, path)?;
            if is_last {
                return Ok(());
            }
            self.progress.inc(bytes as u64);
        }
    }

    fn line_of(&self, offset: i64) -> Option<u64> {
        let index = usize::try_from(offset - self.first_offset).ok()?;
        self.lines.get(index).copied()
    }

    /// Gives the failure of a record of this topic its file and line.
    fn locate(&self, failure: &Failure, topic: &str, path: &str) -> Exit {
        if let Failure::BadData { origin: Some(origin), .. } = failure
            && self.engine.instance.plan.sources[RelationId(origin.source as usize)].topic == topic
            && let Some(line) = self.line_of(origin.offset)
        {
            return Exit::Failure(format!("{path}:{line}: {failure}"));
        }
        Exit::Failure(failure.to_string())
    }

    /// Prints the dead letters and the streams' new rows, and frees every topic.
    fn drain(&mut self, topic: &str, path: &str) -> Result<(), Exit> {
        let broker = &self.engine.broker;
        let plan = &self.engine.instance.plan;
        let mut report = String::new();
        for letter in broker.committed(&plan.topics.dead_letters) {
            let header = |wanted: &str| {
                letter
                    .record
                    .headers
                    .iter()
                    .rfind(|(name, _)| name == wanted)
                    .and_then(|(_, value)| str::from_utf8(value.as_ref()?).ok())
            };
            let is_from_file = header("source")
                .and_then(|name| plan.find(name))
                .is_some_and(|source| plan.sources[source].topic == topic);
            let line = header("offset").filter(|_| is_from_file).and_then(|offset| self.line_of(offset.parse().ok()?));
            let place = match line {
                Some(line) => format!("{path}:{line}"),
                None => {
                    let row = String::from_utf8_lossy(letter.record.value.as_deref().unwrap_or_default());
                    format!("row {row:.200}")
                }
            };
            let view = header("view").map(|view| format!("view {view}: ")).unwrap_or_default();
            report += &format!("{place}: {view}{}\n", header("reason").unwrap_or_default());
        }
        if !report.is_empty() {
            self.progress.suspend(|| io::stderr().write_all(report.as_bytes()))?;
        }
        for (view, printer) in &mut self.printers {
            let relation = &plan.relations[*view];
            if relation.table.is_some() {
                continue;
            }
            let Some(output) = &relation.output else { continue };
            for row in broker.committed(&output.name) {
                printer.row(&String::from_utf8_lossy(row.record.value.as_deref().unwrap_or_default()))?;
            }
        }
        broker.discard_all();
        Ok(())
    }
}
