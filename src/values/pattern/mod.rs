//! PostgreSQL's regular expressions, on automata that never backtrack.

mod classes;
mod like;
mod matches;
mod parse;
mod scan;
#[cfg(test)]
mod tests;
mod tree;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use regex_automata::meta::Regex;

pub use self::like::{from_similar, with_backslash_escape};
use self::matches::{Matches, Span, capture};
use self::scan::{Search, TOO_LONG};
use self::tree::Node;
use super::text::{R, check_size, offset, quoted};

const CACHED_PATTERNS: usize = 64;
/// The most for the automata that find one pattern's groups, and for all the cached patterns but the last.
const MAX_TOTAL_WEIGHT: usize = 2_000_000;
/// A pattern with up to this many atoms can be matched against any text.
const FEW_ATOMS: usize = 64;
/// Bytes times atoms, which take a few seconds at worst.
const MAX_PAIRS: usize = 100_000_000;

thread_local! {
    /// The last one used is first.
    static CACHE: RefCell<Vec<Rc<Pattern>>> = const { RefCell::new(Vec::new()) };
}

/// A regular expression with its flags. Positions are in characters, and the first is 1.
pub struct Pattern {
    source: String,
    flags: String,
    root: Rc<Node>,
    groups: usize,
    /// For any text and for ASCII. They look for literals first, but can only tell whether there is a match.
    testers: [OnceCell<Option<Regex>>; 2],
}

impl Pattern {
    pub fn get(source: &str, flags: &str) -> R<Rc<Self>> {
        CACHE.with_borrow_mut(|cache| {
            if let Some(index) = cache.iter().position(|known| known.source == source && known.flags == flags) {
                cache[..=index].rotate_right(1);
                return Ok(cache[0].clone());
            }
            let (root, groups) = parse::parse(source, flags)
                .map_err(|cause| format!("the regular expression {} is refused: {cause}", quoted(source)))?;
            let pattern =
                Self { source: source.into(), flags: flags.into(), root, groups, testers: Default::default() };
            cache.truncate(CACHED_PATTERNS - 1);
            while cache.iter().map(|known| known.root.total_weight).sum::<usize>() > MAX_TOTAL_WEIGHT {
                cache.pop();
            }
            cache.insert(0, Rc::new(pattern));
            Ok(cache[0].clone())
        })
    }

    pub fn is_match(&self, text: &str) -> R<bool> {
        let search = self.search(text)?;
        if search.is_ascii || !self.root.traits.has_word_boundary {
            let build = || Regex::builder().build_from_hir(&self.root.hir(search.is_ascii)).ok();
            if let Some(tester) = self.testers[usize::from(search.is_ascii)].get_or_init(build) {
                return Ok(tester.is_match(text));
            }
        }
        Ok(self.find(&search, 1, 1)?.is_some())
    }

    /// `regexp_match`: the groups of the first match, or the match itself if the pattern has none.
    pub fn groups<'t>(&self, text: &'t str) -> R<Option<Vec<Option<&'t str>>>> {
        let search = self.search(text)?;
        let Some(span) = self.find(&search, 1, 1)? else { return Ok(None) };
        let groups = if self.groups == 0 { vec![Some(span)] } else { self.capture(&search, span)? };
        check_size(groups.iter().flatten().map(Span::len).sum())?;
        Ok(Some(groups.into_iter().map(|group| group.map(|span| &text[span])).collect()))
    }

    /// `substring(text FROM pattern)`.
    pub fn substring<'t>(&self, text: &'t str) -> R<Option<&'t str>> {
        self.nth(text, 1, 1, 1)
    }

    /// `regexp_replace`. If `nth` is 0, or is absent and the flags have `g`, it replaces every match.
    pub fn replace(&self, text: &str, replacement: &str, start: i64, nth: Option<i64>) -> R<String> {
        let nth = nth.unwrap_or(i64::from(!self.flags.contains('g')));
        check_at_least("the number of the match", nth, 0)?;
        let search = self.search(text)?;
        let Some(mut matches) = self.matches(&search, start)? else { return Ok(text.into()) };
        let mut result = String::new();
        let mut copied = 0;
        while let Some(span) = matches.nth(nth)? {
            append(&mut result, &text[copied..span.start])?;
            copied = span.end;
            self.expand(&search, span, replacement, &mut result)?;
            if nth > 0 {
                break;
            }
        }
        append(&mut result, &text[copied..])?;
        Ok(result)
    }

    /// `regexp_count`.
    pub fn count(&self, text: &str, start: i64) -> R<i32> {
        let search = self.search(text)?;
        let Some(mut matches) = self.matches(&search, start)? else { return Ok(0) };
        let mut count = 0;
        while matches.next()?.is_some() {
            count += 1;
        }
        Ok(count)
    }

    /// `regexp_substr`.
    pub fn nth<'t>(&self, text: &'t str, start: i64, nth: i64, group: i64) -> R<Option<&'t str>> {
        Ok(self.find_group(text, start, nth, group)?.map(|span| &text[span]))
    }

    /// `regexp_instr`.
    pub fn position(&self, text: &str, start: i64, nth: i64, wants_end: i64, group: i64) -> R<i32> {
        if !matches!(wants_end, 0 | 1) {
            return Err(format!("the end option must be 0 or 1, not {wants_end}"));
        }
        let Some(span) = self.find_group(text, start, nth, group)? else { return Ok(0) };
        let at = if wants_end == 1 { span.end } else { span.start };
        i32::try_from(text[..at].chars().count() + 1).map_err(|_| TOO_LONG.into())
    }

    /// `regexp_split_to_array`.
    pub fn split<'t>(&self, text: &'t str) -> R<Vec<&'t str>> {
        let search = self.search(text)?;
        let mut matches = Matches::new(&self.root, &search, 0)?;
        let mut parts = Vec::new();
        let mut start = 0;
        while let Some(span) = matches.next()? {
            // An empty match does not split at either end of the text, or right after another match.
            if span.start < text.len() && span.end > start {
                parts.push(&text[start..span.start]);
                start = span.end;
            }
        }
        parts.push(&text[start..]);
        Ok(parts)
    }

    fn search<'t>(&self, text: &'t str) -> R<Search<'t>> {
        if self.root.atoms > FEW_ATOMS && text.len().saturating_mul(self.root.atoms) > MAX_PAIRS {
            return Err(TOO_LONG.into());
        }
        Ok(Search::new(text))
    }

    /// None if the start is past the end of the text.
    fn matches<'a>(&'a self, search: &'a Search, start: i64) -> R<Option<Matches<'a>>> {
        check_at_least("the start", start, 1)?;
        offset(search.text, start - 1).map(|at| Matches::new(&self.root, search, at)).transpose()
    }

    fn find(&self, search: &Search, start: i64, nth: i64) -> R<Option<Span>> {
        check_at_least("the number of the match", nth, 1)?;
        self.matches(search, start)?.map_or(Ok(None), |mut matches| matches.nth(nth))
    }

    fn find_group(&self, text: &str, start: i64, nth: i64, group: i64) -> R<Option<Span>> {
        check_at_least("the number of the group", group, 0)?;
        let search = self.search(text)?;
        let Some(span) = self.find(&search, start, nth)? else { return Ok(None) };
        if group == 0 || (group == 1 && self.groups == 0) {
            return Ok(Some(span));
        }
        let index = usize::try_from(group - 1).unwrap_or(usize::MAX);
        Ok(self.capture(&search, span)?.into_iter().nth(index).flatten())
    }

    fn capture(&self, search: &Search, span: Span) -> R<Vec<Option<Span>>> {
        if self.root.total_weight > MAX_TOTAL_WEIGHT {
            return Err(format!("the regular expression {} has too many groups: write (?:...)", quoted(&self.source)));
        }
        search.spend(self.groups)?;
        let mut groups = vec![None; self.groups];
        capture(&self.root, search, span, &mut groups)?;
        Ok(groups)
    }

    /// Appends the replacement for one match, in which `\1` to `\9` are groups and `\&` is the match.
    fn expand(&self, search: &Search, span: Span, replacement: &str, result: &mut String) -> R<()> {
        search.spend(replacement.len())?;
        let mut groups = Vec::new();
        let mut rest = replacement;
        while let Some((literal, escaped)) = rest.split_once('\\') {
            let (value, width) = match escaped.bytes().next() {
                Some(digit @ b'1'..=b'9') => {
                    if groups.is_empty() {
                        groups = self.capture(search, span.clone())?;
                    }
                    let group = groups.get(usize::from(digit - b'1')).cloned().flatten();
                    (&search.text[group.unwrap_or_default()], 1)
                }
                Some(b'&') => (&search.text[span.clone()], 1),
                Some(b'\\') => ("\\", 1),
                _ => ("\\", 0),
            };
            append(result, literal)?;
            append(result, value)?;
            rest = &escaped[width..];
        }
        append(result, rest)
    }
}

fn append(result: &mut String, text: &str) -> R<()> {
    check_size(result.len() + text.len())?;
    result.push_str(text);
    Ok(())
}

fn check_at_least(name: &str, value: i64, least: i64) -> R<()> {
    if value < least { Err(format!("{name} must be {least} or more, not {value}")) } else { Ok(()) }
}

/// Whether the pattern, with no flags, matches the same texts in the `regex` crate's syntax as in PostgreSQL's.
pub fn is_plain(source: &str) -> bool {
    let source = source.replace("\\.", "x");
    let differing = ["\\", ".", "(?", "[]", "[^]", "&&", "--", "~~"];
    let has_flat_brackets = source.split('[').skip(1).all(|rest| rest.contains(']'));
    let has_only_counts = source.split('{').skip(1).all(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    has_flat_brackets && has_only_counts && !differing.iter().any(|syntax| source.contains(syntax))
}
