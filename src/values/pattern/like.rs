//! Rewrites the patterns of `SIMILAR TO` and `LIKE ... ESCAPE`.

use super::super::text::{R, quoted};

/// `SIMILAR TO`, as a regular expression. The part between escaped double quotes is its only group.
pub fn from_similar(pattern: &str, escape: &str) -> R<String> {
    let escape = escape_character(escape)?;
    let mut source = String::from("^(?:");
    let mut separators = ["){1,1}?(", "){1,1}(?:"].into_iter();
    let mut brackets = Brackets::default();
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape => match chars.next() {
                Some('"') if brackets.depth == 0 => {
                    source.push_str(separators.next().ok_or("the pattern has over two escaped double quotes")?);
                }
                Some(escaped) => {
                    source.extend(['\\', escaped]);
                    brackets.has_member = true;
                }
                None => {}
            },
            '\\' => {
                source.push_str("\\\\");
                brackets.has_member = true;
            }
            _ if c == '[' || brackets.depth > 0 => {
                source.push(c);
                brackets.read(c);
            }
            '%' => source.push_str(".*"),
            '_' => source.push('.'),
            '(' => source.push_str("(?:"),
            '.' | '^' | '$' => source.extend(['\\', c]),
            _ => source.push(c),
        }
    }
    Ok(source + ")$")
}

#[derive(Default)]
struct Brackets {
    depth: usize,
    is_negated: bool,
    /// Until it has, `]` is a member.
    has_member: bool,
}

impl Brackets {
    fn read(&mut self, c: char) {
        match c {
            '[' if self.depth == 0 => *self = Self { depth: 1, ..Self::default() },
            ']' if self.has_member => self.depth -= 1,
            '^' if !self.is_negated => self.is_negated = true,
            _ => {
                self.depth += usize::from(c == '[');
                self.has_member = true;
            }
        }
    }
}

/// `LIKE ... ESCAPE`, as a pattern whose escape is the backslash.
pub fn with_backslash_escape(pattern: &str, escape: &str) -> R<String> {
    let escape = escape_character(escape)?;
    let mut rewritten = String::with_capacity(pattern.len());
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        if Some(c) == escape {
            let escaped =
                chars.next().ok_or_else(|| format!("the pattern {} ends with its escape", quoted(pattern)))?;
            rewritten.extend(['\\', escaped]);
        } else if c == '\\' {
            rewritten.push_str("\\\\");
        } else {
            rewritten.push(c);
        }
    }
    Ok(rewritten)
}

fn escape_character(escape: &str) -> R<Option<char>> {
    let invalid = |_| format!("the escape {} must be one character, or empty", quoted(escape));
    (!escape.is_empty()).then(|| escape.parse().map_err(invalid)).transpose()
}
