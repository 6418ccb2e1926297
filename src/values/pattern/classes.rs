//! Sets of characters, as under C.UTF-8.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::super::text::{lower, upper};

const WORD: &str = r"[\p{Alphabetic}\p{Nd}_]";

pub fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

/// From a class in the syntax of the `regex` crate.
pub fn parse(source: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(source).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(literal) => str::from_utf8(&literal.0).ok()?.chars().next().map(|c| range(c, c)),
        _ => None,
    }
}

/// The class that is written `[[:name:]]`.
pub fn named(name: &str, ignores_case: bool) -> Option<ClassUnicode> {
    parse(match name {
        "upper" | "lower" if ignores_case => return named("alpha", false),
        "alnum" => r"[\p{Alphabetic}\p{Nd}]",
        "alpha" => r"[\p{Alphabetic}\p{Nd}--0-9]",
        "ascii" => r"[\x00-\x7f]",
        "blank" => r"[ \t]",
        "cntrl" => r"\p{Cc}",
        "digit" => "[0-9]",
        "graph" => r"[[^\p{Cn}\p{Cc}\s]\xa0\u2007\u202f]",
        "lower" => r"[\p{Lowercase}\u01c5\u01c8\u01cb\u01f2]",
        "print" => r"[^\p{Cn}\p{Cc}\u2028\u2029]",
        "punct" => r"[[^\p{Cn}\p{Cc}\s\p{Alphabetic}\p{Nd}]\xa0\u2007\u202f]",
        "space" => r"[\s--\x85\xa0\u2007\u202f]",
        "upper" => r"[\p{Uppercase}\p{Lt}]",
        "word" => WORD,
        "xdigit" => "[0-9A-Fa-f]",
        _ => return None,
    })
}

pub fn is_word(c: char) -> bool {
    static CLASS: LazyLock<Option<ClassUnicode>> = LazyLock::new(|| parse(WORD));
    CLASS.as_ref().is_some_and(|class| contains(class, c))
}

fn contains(class: &ClassUnicode, c: char) -> bool {
    let index = class.ranges().partition_point(|range| range.end() < c);
    class.ranges().get(index).is_some_and(|range| range.start() <= c)
}

/// The lower and the upper case of a character. One in title case is neither.
pub fn cases(c: char) -> ClassUnicode {
    let text = c.to_string();
    ClassUnicode::new((lower(&text) + &upper(&text)).chars().map(|c| ClassUnicodeRange::new(c, c)))
}

pub fn add_cases(class: &mut ClassUnicode) {
    static CASED: LazyLock<Vec<(char, ClassUnicode)>> = LazyLock::new(|| {
        let cased = parse(r"\p{Changes_When_Casemapped}").unwrap_or_else(ClassUnicode::empty);
        cased.iter().flat_map(|range| range.start()..=range.end()).map(|c| (c, cases(c))).collect()
    });
    let members = CASED.iter().filter(|(c, _)| contains(class, *c));
    let added = ClassUnicode::new(members.flat_map(|(_, cases)| cases.iter().copied()));
    class.union(&added);
}
