//! Runs an automaton over a text, to find every offset at which a match can stop.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, NFA, State, WhichCaptures};
use regex_automata::util::look::Look;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::Hir;

use super::super::text::R;
use super::classes::is_word;

/// A step is a byte read or a state visited. So many take a few seconds.
const MAX_STEPS: usize = 250_000_000;
/// What it takes to fill the cache of a lazy DFA.
const CACHE_STEPS: usize = 5_000_000;
/// What it takes to start a scan.
const START_STEPS: usize = 8;
/// Shrinking makes a backward NFA far quicker to run, but takes a tenth of a second for each `\w`.
const MAX_STATES_TO_SHRINK: usize = 10_000;
pub const TOO_LONG: &str = "the text is too long to match with this pattern";

/// A text, and the work left for all the scans of one call.
pub struct Search<'t> {
    pub text: &'t str,
    pub is_ascii: bool,
    steps: Cell<usize>,
}

impl<'t> Search<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text, is_ascii: text.is_ascii(), steps: Cell::new(MAX_STEPS) }
    }

    pub fn spend(&self, steps: usize) -> R<()> {
        self.steps.set(self.steps.get().checked_sub(steps).ok_or(TOO_LONG)?);
        Ok(())
    }

    fn holds(&self, look: Look, at: usize) -> bool {
        let Some((before, after)) = self.text.split_at_checked(at) else { return false };
        match look {
            Look::Start => before.is_empty(),
            Look::End => after.is_empty(),
            Look::StartLF => before.is_empty() || before.ends_with('\n'),
            Look::EndLF => after.is_empty() || after.starts_with('\n'),
            Look::WordStartAscii => !before.ends_with(is_word) && after.starts_with(is_word),
            Look::WordEndAscii => before.ends_with(is_word) && !after.starts_with(is_word),
            Look::WordAsciiNegate => before.ends_with(is_word) == after.starts_with(is_word),
            _ => before.ends_with(is_word) != after.starts_with(is_word),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// The ends of the matches that start where the span does.
    Forward,
    /// The starts of the matches that end where the span does.
    Backward,
    /// The starts of all matches in the span.
    BackwardFromAnywhere,
}

/// The scanners of one node, each compiled when first needed.
#[derive(Default)]
pub struct Scanners([[OnceCell<R<Box<Scanner>>>; 2]; 2]);

impl Scanners {
    pub fn get(&self, search: &Search, direction: Direction, hir: impl FnOnce() -> Hir) -> R<&Scanner> {
        let is_backward = direction != Direction::Forward;
        let cell = &self.0[usize::from(is_backward)][usize::from(search.is_ascii)];
        let scanner = cell.get_or_init(|| Scanner::new(&hir(), is_backward, search.is_ascii).map(Box::new));
        scanner.as_deref().map_err(String::clone)
    }
}

pub struct Scanner {
    nfa: NFA,
    /// A DFA cannot find the boundaries of words that are not ASCII.
    dfa: Option<(DFA, RefCell<Cache>)>,
}

impl Scanner {
    fn new(hir: &Hir, is_backward: bool, is_ascii: bool) -> R<Self> {
        let compile = |shrinks| {
            let config = NFA::config().reverse(is_backward).shrink(shrinks).which_captures(WhichCaptures::None);
            thompson::Compiler::new().configure(config).build_from_hir(hir).map_err(|error| error.to_string())
        };
        let nfa = compile(false)?;
        if !is_ascii && nfa.look_set_any().contains_word() {
            let nfa = if is_backward && nfa.states().len() <= MAX_STATES_TO_SHRINK { compile(true)? } else { nfa };
            return Ok(Self { nfa, dfa: None });
        }
        let config = DFA::config().match_kind(MatchKind::All).skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa.clone()).map_err(|error| error.to_string())?;
        let cache = RefCell::new(dfa.create_cache());
        Ok(Self { nfa, dfa: Some((dfa, cache)) })
    }

    pub fn scan(
        &self,
        search: &Search,
        direction: Direction,
        span: Range<usize>,
        mut found: impl FnMut(usize) -> bool,
    ) -> R<()> {
        search.spend(START_STEPS)?;
        // An empty match can lie within a character.
        let found = |at| !search.text.is_char_boundary(at) || found(at);
        let path = Path { bytes: search.text.as_bytes(), direction, span };
        match &self.dfa {
            Some((dfa, cache)) => scan_dfa(dfa, &mut cache.borrow_mut(), search, &path, found),
            None => scan_nfa(&self.nfa, search, &path, found),
        }
    }
}

/// A span, in the order in which it is read.
struct Path<'t> {
    bytes: &'t [u8],
    direction: Direction,
    span: Range<usize>,
}

impl Path<'_> {
    fn offset(&self, step: usize) -> usize {
        if self.direction == Direction::Forward { self.span.start + step } else { self.span.end - step }
    }

    /// The byte that is read next from an offset, and the one that was read last, even if outside the span.
    fn next_and_last(&self, at: usize) -> (Option<u8>, Option<u8>) {
        let after = self.bytes.get(at).copied();
        let before = self.bytes.get(at.wrapping_sub(1)).copied();
        if self.direction == Direction::Forward { (after, before) } else { (before, after) }
    }

    fn is_anchored(&self) -> bool {
        self.direction != Direction::BackwardFromAnywhere
    }
}

fn scan_dfa(dfa: &DFA, cache: &mut Cache, search: &Search, path: &Path, mut found: impl FnMut(usize) -> bool) -> R<()> {
    let anchored = if path.is_anchored() { Anchored::Yes } else { Anchored::No };
    let config = start::Config::new().anchored(anchored).look_behind(path.next_and_last(path.offset(0)).1);
    let mut clears = cache.clear_count();
    let mut state = dfa.start_state(cache, &config).map_err(|_| TOO_LONG)?;
    for step in 0..=path.span.len() {
        let at = path.offset(step);
        let next = match path.next_and_last(at).0 {
            Some(byte) => dfa.next_state(cache, state, byte),
            None => dfa.next_eoi_state(cache, state),
        };
        state = next.map_err(|_| TOO_LONG)?;
        if cache.clear_count() != clears {
            clears = cache.clear_count();
            search.spend(CACHE_STEPS)?;
        }
        // The DFA reports a match one byte late.
        if state.is_dead() || (state.is_match() && !found(at)) {
            return search.spend(step);
        }
    }
    search.spend(path.span.len())
}

fn scan_nfa(nfa: &NFA, search: &Search, path: &Path, mut found: impl FnMut(usize) -> bool) -> R<()> {
    const STEPS_PER_VISIT: usize = 4;
    search.spend(nfa.states().len() / START_STEPS)?;
    let mut visited_at = vec![usize::MAX; nfa.states().len()];
    let mut current = vec![if path.is_anchored() { nfa.start_anchored() } else { nfa.start_unanchored() }];
    let mut next = Vec::new();
    for step in 0..=path.span.len() {
        let at = path.offset(step);
        let byte = path.next_and_last(at).0;
        while let Some(id) = current.pop() {
            search.spend(STEPS_PER_VISIT)?;
            if std::mem::replace(&mut visited_at[id.as_usize()], step) == step {
                continue;
            }
            match nfa.state(id) {
                State::ByteRange { trans } => next.extend(byte.filter(|&b| trans.matches_byte(b)).map(|_| trans.next)),
                State::Sparse(transitions) => next.extend(byte.and_then(|b| transitions.matches_byte(b))),
                State::Dense(transitions) => next.extend(byte.and_then(|b| transitions.matches_byte(b))),
                State::Look { look, next } => {
                    let look = if nfa.is_reverse() { look.reversed() } else { *look };
                    current.extend(search.holds(look, at).then_some(*next));
                }
                State::Union { alternates } => current.extend(alternates.iter()),
                State::BinaryUnion { alt1, alt2 } => current.extend([alt1, alt2]),
                State::Capture { next, .. } => current.push(*next),
                State::Match { .. } if !found(at) => return Ok(()),
                State::Match { .. } | State::Fail => {}
            }
        }
        if next.is_empty() {
            break;
        }
        std::mem::swap(&mut current, &mut next);
    }
    Ok(())
}
