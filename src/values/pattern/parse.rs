//! The syntax of PostgreSQL's regular expressions, and that of the `regex` crate where PostgreSQL gives it no meaning.

use std::rc::Rc;

use regex_syntax::hir::{ClassUnicode, Look};

use super::super::text::{R, quoted};
use super::classes::{self, range};
use super::tree::{Node, Preference, TOO_LARGE};

const MAX_SOURCE_BYTES: usize = 32 << 10;
const MAX_NESTING: usize = 50;

/// Gives the tree, and the number of groups.
pub fn parse(source: &str, flags: &str) -> R<(Rc<Node>, usize)> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(TOO_LARGE.into());
    }
    let mut parser = Parser { rest: source, options: Options::default(), groups: 0, nesting: 0 };
    flags.chars().filter(|&flag| flag != 'g').try_for_each(|flag| parser.options.set(flag))?;
    parser.prefixes()?;
    if parser.options.is_literal {
        let parts = parser.rest.chars().map(|c| parser.literal(c)).collect::<R<_>>()?;
        return Ok((Node::sequence(parts)?, 0));
    }
    let root = parser.choice()?;
    if !parser.rest.is_empty() {
        return Err("a ) has no (".into());
    }
    Ok((root, parser.groups))
}

#[derive(Clone, Copy, Default)]
struct Options {
    ignores_case: bool,
    ignores_space: bool,
    is_literal: bool,
    /// `.` and `[^x]` do not match a newline.
    stops_at_newline: bool,
    anchors_at_newline: bool,
}

impl Options {
    fn set(&mut self, flag: char) -> R<()> {
        match flag {
            'i' | 'c' => self.ignores_case = flag == 'i',
            'x' | 't' => self.ignores_space = flag == 'x',
            'q' => self.is_literal = true,
            'm' | 'n' | 'p' | 's' | 'w' => {
                self.stops_at_newline = matches!(flag, 'm' | 'n' | 'p');
                self.anchors_at_newline = matches!(flag, 'm' | 'n' | 'w');
            }
            _ => return Err(format!("the flag {flag} is not one of c, i, m, n, p, q, s, t, w and x")),
        }
        Ok(())
    }

    /// As in the `regex` crate's `(?i-s:...)`.
    fn set_scoped(&mut self, flags: &str) -> R<()> {
        let mut is_on = true;
        for flag in flags.chars() {
            match flag {
                '-' => is_on = false,
                'i' => self.ignores_case = is_on,
                'x' => self.ignores_space = is_on,
                'm' => self.anchors_at_newline = is_on,
                's' => self.stops_at_newline = !is_on,
                'u' if is_on => {}
                _ => return Err(format!("the flag {flag} is not one of i, m, s and x")),
            }
        }
        Ok(())
    }
}

enum Item {
    Char(char),
    Class(ClassUnicode),
}

struct Parser<'s> {
    rest: &'s str,
    options: Options,
    groups: usize,
    nesting: usize,
}

impl<'s> Parser<'s> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, at_most: usize, is_wanted: impl Fn(char) -> bool) -> &'s str {
        let length = self.rest.chars().take(at_most).take_while(|&c| is_wanted(c)).map(char::len_utf8).sum();
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn until(&mut self, end: &str) -> R<&'s str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end).ok_or_else(|| format!("a {end} is missing"))?;
        Ok(taken)
    }

    fn prefixes(&mut self) -> R<()> {
        if self.options.is_literal || self.eat("***=") {
            self.options.is_literal = true;
            return Ok(());
        }
        self.eat("***:");
        if let Some((flags, rest)) = self.rest.strip_prefix("(?").and_then(|rest| rest.split_once(')'))
            && flags.chars().all(|flag| flag.is_ascii_lowercase() && flag != 'u')
        {
            self.rest = rest;
            flags.chars().try_for_each(|flag| self.options.set(flag))?;
        }
        Ok(())
    }

    fn skip_space(&mut self) {
        while self.options.ignores_space {
            self.take_while(usize::MAX, |c| c.is_whitespace() && !"\u{85}\u{a0}\u{2007}\u{202f}".contains(c));
            if !self.eat("#") {
                break;
            }
            self.take_while(usize::MAX, |c| c != '\n');
        }
    }

    fn skip_comments(&mut self) {
        self.skip_space();
        while self.eat("(?#") {
            self.take_while(usize::MAX, |c| c != ')');
            self.eat(")");
            self.skip_space();
        }
    }

    fn choice(&mut self) -> R<Rc<Node>> {
        let mut branches = vec![self.branch()?];
        while self.eat("|") {
            branches.push(self.branch()?);
        }
        Node::choice(branches)
    }

    fn branch(&mut self) -> R<Rc<Node>> {
        let mut parts = Vec::new();
        loop {
            self.skip_comments();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')']) {
                return Node::sequence(parts);
            }
            let atom = self.atom()?;
            self.skip_comments();
            parts.push(self.quantified(atom)?);
        }
    }

    fn quantified(&mut self, atom: Rc<Node>) -> R<Rc<Node>> {
        let (min, max, is_range) = if self.eat("*") {
            (0, None, true)
        } else if self.eat("+") {
            (1, None, true)
        } else if self.eat("?") {
            (0, Some(1), true)
        } else if let Some(bounds) = self.bounds()? {
            bounds
        } else {
            return Ok(atom);
        };
        let preference = if self.eat("?") { Preference::Shortest } else { Preference::Longest };
        Node::repeat(atom, min, max, is_range.then_some(preference))
    }

    /// Also says whether there is a comma. A `{` with no digit after it is a character.
    fn bounds(&mut self) -> R<Option<(u32, Option<u32>, bool)>> {
        let start = self.rest;
        let min = if self.eat("{") { self.number()? } else { None };
        let Some(min) = min else {
            self.rest = start;
            return Ok(None);
        };
        let is_range = self.eat(",");
        let max = if is_range { self.number()? } else { Some(min) };
        if !self.eat("}") || max.is_some_and(|max| max < min) {
            return Err("a count is not {m}, {m,} or {m,n} with m at most n".into());
        }
        Ok(Some((min, max, is_range)))
    }

    fn number(&mut self) -> R<Option<u32>> {
        self.skip_space();
        let digits = self.take_while(usize::MAX, |c| c.is_ascii_digit());
        self.skip_space();
        (!digits.is_empty()).then(|| digits.parse().map_err(|_| TOO_LARGE.into())).transpose()
    }

    fn atom(&mut self) -> R<Rc<Node>> {
        if let Some(look) = self.look() {
            return Node::look(look);
        }
        if self.rest.starts_with(['*', '+', '?']) || self.bounds()?.is_some() {
            return Err("a quantifier has nothing to repeat: put \\ before it to match it".into());
        }
        if self.rest.starts_with("\\b") || self.rest.starts_with("\\B") {
            return Err("\\b and \\B are not word boundaries in SQL: write \\y and \\Y".into());
        }
        match self.next().ok_or("it ends too soon")? {
            '(' => self.parenthesized(),
            '[' => Node::class(self.bracket()?),
            '.' => Node::class(self.negated(ClassUnicode::empty())),
            '\\' => match self.escape()? {
                Item::Char(c) => self.literal(c),
                Item::Class(class) => Node::class(class),
            },
            c => self.literal(c),
        }
    }

    /// The boundaries of words are named as ASCII, but the scanner finds those of any text.
    fn look(&mut self) -> Option<Look> {
        let by_line = self.options.anchors_at_newline;
        let looks = [
            ("^", if by_line { Look::StartLF } else { Look::Start }),
            ("$", if by_line { Look::EndLF } else { Look::End }),
            ("\\A", Look::Start),
            ("\\Z", Look::End),
            ("\\z", Look::End),
            ("\\m", Look::WordStartAscii),
            ("[[:<:]]", Look::WordStartAscii),
            ("\\M", Look::WordEndAscii),
            ("[[:>:]]", Look::WordEndAscii),
            ("\\y", Look::WordAscii),
            ("\\Y", Look::WordAsciiNegate),
        ];
        looks.into_iter().find(|(spelling, _)| self.eat(spelling)).map(|(_, look)| look)
    }

    fn literal(&self, c: char) -> R<Rc<Node>> {
        Node::class(if self.options.ignores_case { classes::cases(c) } else { range(c, c) })
    }

    fn negated(&self, mut class: ClassUnicode) -> ClassUnicode {
        if self.options.stops_at_newline {
            class.union(&range('\n', '\n'));
        }
        class.negate();
        class
    }

    fn parenthesized(&mut self) -> R<Rc<Node>> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.rest.starts_with(start)) {
            return Err("lookahead and lookbehind are not supported".into());
        }
        let outer_options = self.options;
        let mut group = Some(self.groups);
        if self.eat("?P<") || self.eat("?<") {
            self.until(">")?;
        } else if self.eat("?") {
            let flags = self.take_while(usize::MAX, |c| c.is_ascii_alphabetic() || c == '-');
            self.options.set_scoped(flags)?;
            if self.eat(")") {
                return Node::sequence(Vec::new());
            }
            if !self.eat(":") {
                return Err("a group that starts with (? must start with (?:".into());
            }
            group = None;
        }
        self.groups += usize::from(group.is_some());
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(format!("it has parentheses over {MAX_NESTING} deep"));
        }
        let inside = self.choice()?;
        self.until(")")?;
        self.nesting -= 1;
        self.options = outer_options;
        match group {
            Some(index) => Node::group(index, inside),
            None => Ok(inside),
        }
    }

    fn bracket(&mut self) -> R<ClassUnicode> {
        let is_negated = self.eat("^");
        let mut listed = ClassUnicode::empty();
        let mut named = ClassUnicode::empty();
        loop {
            match self.bracket_item()? {
                Item::Class(class) => named.union(&class),
                Item::Char(first) if !self.rest.starts_with("-]") && self.eat("-") => match self.bracket_item()? {
                    Item::Char(last) if first <= last => listed.union(&range(first, last)),
                    _ => return Err("a range in brackets must go from a character to a later one".into()),
                },
                Item::Char(c) => listed.union(&range(c, c)),
            }
            if self.eat("]") {
                break;
            }
        }
        if self.options.ignores_case {
            classes::add_cases(&mut listed);
        }
        listed.union(&named);
        Ok(if is_negated { self.negated(listed) } else { listed })
    }

    fn bracket_item(&mut self) -> R<Item> {
        if self.eat("[:") {
            let is_negated = self.eat("^");
            let name = self.until(":]")?;
            return self.named(name, is_negated);
        }
        if self.eat("[.") {
            let c = self.until(".]")?.parse().map_err(|_| "[. .] must hold one character")?;
            return Ok(Item::Char(c));
        }
        if self.eat("[=") {
            let c = self.until("=]")?.parse().map_err(|_| "[= =] must hold one character")?;
            return Ok(Item::Class(if self.options.ignores_case { classes::cases(c) } else { range(c, c) }));
        }
        match self.next().ok_or("a ] is missing")? {
            '\\' => self.escape(),
            c => Ok(Item::Char(c)),
        }
    }

    fn named(&self, name: &str, is_negated: bool) -> R<Item> {
        let class = classes::named(name, self.options.ignores_case);
        class_item(class, name, is_negated)
    }

    /// Call after the backslash.
    fn escape(&mut self) -> R<Item> {
        let letter = self.next().ok_or("it ends with a backslash")?;
        Ok(Item::Char(match letter {
            'd' | 'D' => return self.named("digit", letter == 'D'),
            's' | 'S' => return self.named("space", letter == 'S'),
            'w' | 'W' => return self.named("word", letter == 'W'),
            'p' | 'P' => return self.property(letter == 'P'),
            'a' => '\x07',
            'b' => '\x08',
            'B' => '\\',
            'c' => char::from(self.next().ok_or("it ends with \\c")? as u8 & 0x1f),
            'e' => '\x1b',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            'x' | 'u' | 'U' => self.code_point(letter)?,
            '0' => char::from(u8::from_str_radix(self.take_while(2, |c| c.is_digit(8)), 8).unwrap_or(0)),
            '1'..='9' => return Err("back-references such as \\1 are not supported".into()),
            _ if letter.is_ascii_alphabetic() => return Err(format!("\\{letter} has no meaning here")),
            _ => letter,
        }))
    }

    fn property(&mut self, is_negated: bool) -> R<Item> {
        let name = if self.eat("{") { self.until("}")? } else { self.take_while(1, |_| true) };
        let flags = if self.options.ignores_case { "(?i)" } else { "" };
        class_item(classes::parse(&format!("{flags}\\p{{{name}}}")), name, is_negated)
    }

    fn code_point(&mut self, letter: char) -> R<char> {
        let (least, most) = match letter {
            'u' => (4, 4),
            'U' => (8, 8),
            _ => (1, 255),
        };
        let digits = if self.eat("{") {
            Some(self.until("}")?)
        } else {
            Some(self.take_while(most, |c| c.is_ascii_hexdigit())).filter(|digits| digits.len() >= least)
        };
        let c = digits.and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        c.ok_or_else(|| format!("\\{letter} is not followed by the code of a character"))
    }
}

fn class_item(class: Option<ClassUnicode>, name: &str, is_negated: bool) -> R<Item> {
    let mut class = class.ok_or_else(|| format!("{} is not a class of characters", quoted(name)))?;
    if is_negated {
        class.negate();
    }
    Ok(Item::Class(class))
}
