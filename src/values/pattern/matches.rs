//! Finds POSIX's matches in a text, and the share of a match that each group has.

use std::ops::Range;

use super::super::text::R;
use super::scan::{Direction, Search};
use super::tree::{Kind, Node};

pub type Span = Range<usize>;

/// The offsets in a span at which a match starts.
struct Starts {
    first: usize,
    is_start: Vec<bool>,
}

impl Starts {
    fn find(node: &Node, search: &Search, direction: Direction, span: Span) -> R<Self> {
        let first = span.start;
        let mut is_start = vec![false; span.len() + 1];
        node.scan(search, direction, span, |at| {
            is_start[at - first] = true;
            true
        })?;
        Ok(Self { first, is_start })
    }

    fn contains(&self, at: usize) -> bool {
        self.is_start[at - self.first]
    }

    fn next_from(&self, at: usize) -> Option<usize> {
        let later = self.is_start.get(at - self.first..)?;
        later.iter().position(|&is_start| is_start).map(|distance| at + distance)
    }
}

/// Successive matches. One pass backward finds where they can start, so that no search fails and is repeated.
pub struct Matches<'a> {
    root: &'a Node,
    search: &'a Search<'a>,
    starts: Starts,
    at: usize,
}

impl<'a> Matches<'a> {
    pub fn new(root: &'a Node, search: &'a Search, at: usize) -> R<Self> {
        let starts = Starts::find(root, search, Direction::BackwardFromAnywhere, at..search.text.len())?;
        Ok(Self { root, search, starts, at })
    }

    pub fn next(&mut self) -> R<Option<Span>> {
        let Some(start) = self.starts.next_from(self.at) else { return Ok(None) };
        let end = preferred_end(self.root, self.search, start..self.search.text.len(), |_| true)?.unwrap_or(start);
        self.at = end.max(start + 1);
        Ok(Some(start..end))
    }

    /// Counted from 1.
    pub fn nth(&mut self, nth: i64) -> R<Option<Span>> {
        for _ in 1..nth {
            if self.next()?.is_none() {
                return Ok(None);
            }
        }
        self.next()
    }
}

/// Of the allowed ends of a match from the start of the span, the one that the node prefers.
fn preferred_end(node: &Node, search: &Search, span: Span, is_allowed: impl Fn(usize) -> bool) -> R<Option<usize>> {
    let mut end = None;
    node.scan(search, Direction::Forward, span, |at| {
        if is_allowed(at) {
            end = Some(at);
        }
        end.is_none() || !node.prefers_shortest()
    })?;
    Ok(end)
}

fn matches_exactly(node: &Node, search: &Search, span: &Span) -> R<bool> {
    Ok(preferred_end(node, search, span.clone(), |at| at == span.end)?.is_some())
}

/// Sets the groups within a node, which matches exactly the span.
pub fn capture(node: &Node, search: &Search, span: Span, groups: &mut [Option<Span>]) -> R<()> {
    if !node.traits.has_groups {
        return Ok(());
    }
    match &node.kind {
        Kind::Group(index, part) => {
            groups[*index] = Some(span.clone());
            capture(part, search, span, groups)?;
        }
        Kind::Pair([first, second]) => {
            let starts = Starts::find(second, search, Direction::Backward, span.clone())?;
            let middle = preferred_end(first, search, span.clone(), |at| starts.contains(at))?.unwrap_or(span.start);
            drop(starts);
            capture(first, search, span.start..middle, groups)?;
            capture(second, search, middle..span.end, groups)?;
        }
        Kind::Choice(branches) => {
            for branch in branches {
                if matches_exactly(branch, search, &span)? {
                    return capture(branch, search, span, groups);
                }
            }
        }
        Kind::Repeat { part, .. } if span.is_empty() => {
            if !part.prefers_shortest() && matches_exactly(part, search, &span)? {
                capture(part, search, span, groups)?;
            }
        }
        Kind::Repeat { part, max: Some(1), .. } => capture(part, search, span, groups)?,
        Kind::Repeat { part, max, .. } => capture(part, search, last_copy(node, part, *max, search, span)?, groups)?,
        Kind::Class(_) | Kind::Look(_) | Kind::Run(_) => {}
    }
    Ok(())
}

/// Each copy in turn takes the share that it prefers, of those that are not empty and let more copies match the rest.
fn last_copy(repeat: &Node, part: &Node, max: Option<u32>, search: &Search, mut span: Span) -> R<Span> {
    let starts = Starts::find(repeat, search, Direction::Backward, span.clone())?;
    for _ in 0..max.unwrap_or(u32::MAX) {
        match preferred_end(part, search, span.clone(), |at| at > span.start && starts.contains(at))? {
            Some(end) if end == span.end => return Ok(span),
            Some(end) => span.start = end,
            None => break,
        }
    }
    Err("a group under {0,n} matches this text in more than one way: repeat it with * or {1,n}".into())
}
