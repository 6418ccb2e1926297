//! A parsed pattern, grouped as PostgreSQL groups it to share a match among the parts.

use std::ops::Range;
use std::rc::Rc;

use regex_syntax::hir::{Class, ClassUnicode, Hir, Look, Repetition};

use super::super::text::R;
use super::classes;
use super::scan::{Direction, Scanners, Search};

/// It allows `\w{100}`, and keeps an automaton to some tens of megabytes.
const MAX_WEIGHT: usize = 100_000;
const MAX_DEPTH: usize = 200;
/// An atom with one range of characters weighs this much, and more for each further range.
const ATOM_WEIGHT: usize = 8;
pub const TOO_LARGE: &str = "it is too large";

#[derive(Clone, Copy, PartialEq)]
pub enum Preference {
    Longest,
    Shortest,
}

#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub preference: Option<Preference>,
    /// Its parts have different preferences.
    is_mixed: bool,
    pub has_groups: bool,
    pub has_word_boundary: bool,
}

impl Traits {
    fn preferring(preference: Option<Preference>) -> Self {
        Self { preference, ..Self::default() }
    }

    /// The first preference wins.
    fn then(self, next: Self) -> Self {
        let conflicts = self.preference.zip(next.preference).is_some_and(|(first, second)| first != second);
        Self {
            preference: self.preference.or(next.preference),
            is_mixed: self.is_mixed || next.is_mixed || conflicts,
            has_groups: self.has_groups || next.has_groups,
            has_word_boundary: self.has_word_boundary || next.has_word_boundary,
        }
    }
}

pub enum Kind {
    Class(ClassUnicode),
    Look(Look),
    /// Parts with no groups, which take their share of a match as one.
    Run(Vec<Rc<Node>>),
    /// The first part takes the share that it prefers, of those that let the second match the rest.
    Pair([Rc<Node>; 2]),
    Choice(Vec<Rc<Node>>),
    Repeat {
        part: Rc<Node>,
        min: u32,
        max: Option<u32>,
    },
    /// Numbered from 0.
    Group(usize, Rc<Node>),
}

pub struct Node {
    pub kind: Kind,
    pub traits: Traits,
    /// With repetitions written out. A byte of text takes time in proportion to it, at worst.
    pub atoms: usize,
    /// In proportion to the memory of its automaton.
    weight: usize,
    /// The same, with all the automata that finding its groups needs.
    pub total_weight: usize,
    depth: usize,
    scanners: Scanners,
}

impl Node {
    fn new(kind: Kind, traits: Traits) -> R<Rc<Self>> {
        let (parts, copies) = match &kind {
            Kind::Class(_) | Kind::Look(_) => (&[][..], 1),
            Kind::Run(parts) | Kind::Choice(parts) => (&parts[..], 1),
            Kind::Pair(parts) => (&parts[..], 1),
            Kind::Repeat { part, min, max } => (std::slice::from_ref(part), max.unwrap_or(*min).max(1) as usize),
            Kind::Group(_, part) => (std::slice::from_ref(part), 1),
        };
        let sum = |measure: fn(&Self) -> usize| parts.iter().map(|part| measure(part)).sum::<usize>();
        let ranges = if let Kind::Class(class) = &kind { class.ranges().len() } else { 0 };
        let weight = sum(|part| part.weight).max(ATOM_WEIGHT + ranges).saturating_mul(copies);
        let depth = 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0);
        if weight > MAX_WEIGHT || depth > MAX_DEPTH {
            return Err(TOO_LARGE.into());
        }
        let atoms = sum(|part| part.atoms).max(1) * copies;
        let total_weight = weight + if traits.has_groups { sum(|part| part.total_weight) } else { 0 };
        Ok(Rc::new(Self { kind, traits, atoms, weight, total_weight, depth, scanners: Scanners::default() }))
    }

    pub fn class(class: ClassUnicode) -> R<Rc<Self>> {
        Self::new(Kind::Class(class), Traits::default())
    }

    pub fn look(look: Look) -> R<Rc<Self>> {
        let has_word_boundary = !matches!(look, Look::Start | Look::End | Look::StartLF | Look::EndLF);
        Self::new(Kind::Look(look), Traits { has_word_boundary, ..Traits::default() })
    }

    pub fn group(index: usize, part: Rc<Self>) -> R<Rc<Self>> {
        let traits = Traits { has_groups: true, ..part.traits };
        Self::new(Kind::Group(index, part), traits)
    }

    pub fn choice(mut branches: Vec<Rc<Self>>) -> R<Rc<Self>> {
        if branches.len() == 1 {
            return Ok(branches.remove(0));
        }
        let longest = Traits::preferring(Some(Preference::Longest));
        let traits = branches.iter().fold(longest, |traits, branch| traits.then(branch.traits));
        Self::new(Kind::Choice(branches), traits)
    }

    /// Neighbours with no groups and no conflict of preferences make a run.
    pub fn sequence(parts: Vec<Rc<Self>>) -> R<Rc<Self>> {
        let mut shares = Vec::new();
        let mut run = Vec::new();
        let mut traits = Traits::default();
        for part in parts {
            let joined = traits.then(part.traits);
            if !joined.has_groups && !joined.is_mixed {
                run.push(part);
                traits = joined;
                continue;
            }
            if !run.is_empty() {
                shares.push(Self::new(Kind::Run(std::mem::take(&mut run)), std::mem::take(&mut traits))?);
            }
            shares.push(part);
        }
        let last = if run.is_empty() { shares.pop() } else { None };
        let last = last.map_or_else(|| Self::new(Kind::Run(run), traits), Ok)?;
        shares.into_iter().try_rfold(last, |rest, share| {
            let traits = share.traits.then(rest.traits);
            Self::new(Kind::Pair([share, rest]), traits)
        })
    }

    pub fn repeat(part: Rc<Self>, min: u32, max: Option<u32>, preference: Option<Preference>) -> R<Rc<Self>> {
        let traits = Traits::preferring(preference).then(part.traits);
        if max == Some(0) {
            return Self::sequence(Vec::new());
        }
        if min == 0 || !traits.has_groups {
            return Self::new(Kind::Repeat { part, min, max }, traits);
        }
        // The groups are those of the last copy, which has what the earlier ones leave.
        let earlier = Kind::Repeat { part: part.clone(), min: min - 1, max: max.map(|max| max - 1) };
        let earlier = Self::new(earlier, Traits { has_groups: false, ..traits })?;
        Self::new(Kind::Pair([earlier, part]), traits)
    }

    pub fn prefers_shortest(&self) -> bool {
        self.traits.preference == Some(Preference::Shortest)
    }

    /// For ASCII text, the other characters are left out, which makes a far smaller automaton.
    pub fn hir(&self, is_ascii: bool) -> Hir {
        let all = |parts: &[Rc<Self>]| parts.iter().map(|part| part.hir(is_ascii)).collect();
        match &self.kind {
            Kind::Class(class) => {
                let mut allowed = classes::range('\0', if is_ascii { '\x7f' } else { char::MAX });
                allowed.intersect(class);
                Hir::class(Class::Unicode(allowed))
            }
            Kind::Look(look) => Hir::look(*look),
            Kind::Run(parts) => Hir::concat(all(parts)),
            Kind::Pair(parts) => Hir::concat(all(parts)),
            Kind::Choice(parts) => Hir::alternation(all(parts)),
            Kind::Repeat { part, min, max } => repetition(part.hir(is_ascii), *min, *max),
            Kind::Group(_, part) => part.hir(is_ascii),
        }
    }

    /// Reports each offset at which a match can stop, nearest first, until `found` gives false.
    pub fn scan(
        &self,
        search: &Search,
        direction: Direction,
        span: Range<usize>,
        found: impl FnMut(usize) -> bool,
    ) -> R<()> {
        self.scanners.get(search, direction, || self.hir(search.is_ascii))?.scan(search, direction, span, found)
    }
}

fn repetition(part: Hir, min: u32, max: Option<u32>) -> Hir {
    Hir::repetition(Repetition { min, max, greedy: true, sub: Box::new(part) })
}
