//! `format`, whose specifiers are `%[position$][-][width]type`.

use std::borrow::Cow;
use std::iter::repeat_n;

use super::common::{R, check_size, count, quoted};
use super::scalar::parse_integer;

pub fn format(template: &str, arguments: &[Option<&str>]) -> R<String> {
    let mut reader = Reader { rest: template, arguments, next_argument: 0 };
    let mut result = String::new();
    while let Some((literal, rest)) = reader.rest.split_once('%') {
        reader.rest = rest;
        let (value, width) = reader.specifier()?;
        let spaces = if width == 0 { 0 } else { count(width.saturating_abs()).saturating_sub(value.chars().count()) };
        check_size(spaces.saturating_add(result.len() + literal.len() + value.len()))?;
        let (before, after) = if width < 0 { (0, spaces) } else { (spaces, 0) };
        result.push_str(literal);
        result.extend(repeat_n(' ', before));
        result.push_str(&value);
        result.extend(repeat_n(' ', after));
    }
    check_size(result.len() + reader.rest.len())?;
    Ok(result + reader.rest)
}

struct Reader<'a> {
    rest: &'a str,
    arguments: &'a [Option<&'a str>],
    next_argument: usize,
}

impl<'a> Reader<'a> {
    /// Gives the value and its width, which is negative if the spaces go after it.
    fn specifier(&mut self) -> R<(Cow<'a, str>, i64)> {
        if self.eat('%') {
            return Ok(("%".into(), 0));
        }
        let position = self.position()?;
        let width = self.width()?;
        if self.eat('s') {
            Ok((self.argument(position)?.unwrap_or_default().into(), width))
        } else if self.eat('L') {
            Ok((self.argument(position)?.map_or("NULL".into(), |value| literal(value).into()), width))
        } else {
            Err(format!("format takes only %s, %L and %%, but has {} after a %", quoted(self.rest)))
        }
    }

    fn width(&mut self) -> R<i64> {
        let is_left = self.rest.starts_with('-');
        self.rest = self.rest.trim_start_matches('-');
        let width = if self.eat('*') {
            let position = self.position()?;
            let argument = self.argument(position)?;
            check_width(argument)?;
            argument
        } else {
            self.digits()
        };
        let width = width.map_or(Ok(0), parse_integer)?;
        Ok(if is_left { -width.saturating_abs() } else { width })
    }

    /// Counted from 0.
    fn position(&mut self) -> R<Option<usize>> {
        let start = self.rest;
        match self.digits() {
            Some(digits) if self.eat('$') => match parse_integer(digits)? {
                0 => Err("format numbers its arguments from 1".into()),
                number => Ok(Some(count(number - 1))),
            },
            _ => {
                self.rest = start;
                Ok(None)
            }
        }
    }

    fn argument(&mut self, position: Option<usize>) -> R<Option<&'a str>> {
        let index = position.unwrap_or(self.next_argument);
        let argument = self.arguments.get(index).ok_or("format has too few arguments")?;
        self.next_argument = index + 1;
        Ok(*argument)
    }

    fn digits(&mut self) -> Option<&'a str> {
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        (!digits.is_empty()).then_some(digits)
    }

    fn eat(&mut self, c: char) -> bool {
        self.rest.strip_prefix(c).map(|rest| self.rest = rest).is_some()
    }
}

/// A long argument, such as many zeros, could be read again for each of many specifiers.
fn check_width(argument: Option<&str>) -> R<()> {
    const MAX_BYTES: usize = 64;
    match argument {
        Some(text) if text.len() > MAX_BYTES => Err(format!("{} is not a width", quoted(text))),
        _ => Ok(()),
    }
}

fn literal(value: &str) -> String {
    let prefix = if value.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", value.replace('\\', "\\\\").replace('\'', "''"))
}
