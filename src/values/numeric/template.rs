//! `to_char` for numbers, in the C locale.

use std::str::{Chars, FromStr};

use super::double::check_finite;
use super::number::{Numeric, R};
use super::rounding::Rounding;

const MAX_TEMPLATE_BYTES: usize = 1000;

/// The significant digits that `to_char` shows of a double.
const DOUBLE_DIGITS: usize = 15;

const REFUSED: [&str; 11] = ["B", "C", "EEEE", "L", "PL", "PR", "RN", "SG", "SP", "TH", "V"];

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Nine,
    Zero,
    Point,
    Separator,
    Sign,
    Minus,
    Fill,
    Literal(char),
}

const PATTERNS: [(&str, Part); 9] = [
    ("9", Part::Nine),
    ("0", Part::Zero),
    (".", Part::Point),
    ("D", Part::Point),
    (",", Part::Separator),
    ("G", Part::Separator),
    ("S", Part::Sign),
    ("MI", Part::Minus),
    ("FM", Part::Fill),
];

#[derive(Clone, Copy, PartialEq)]
enum SignStyle {
    /// A minus or a space before the first digit.
    Default,
    /// `S`: a plus or a minus before the first digit.
    Before,
    /// `S`: a plus or a minus after the last digit.
    After,
    /// `MI`: a minus or a space where the pattern stands.
    Fixed,
}

/// A parsed template of `to_char` for numbers. Its *positions* are its digits and its point.
#[derive(Clone)]
pub struct NumberTemplate {
    parts: Vec<Part>,
    whole_digits: usize,
    fraction_digits: usize,
    /// The position of the first `0` before the point, from which leading zeros show.
    first_zero: Option<usize>,
    /// The position of the last `0`, up to which trailing zeros show.
    last_zero: Option<usize>,
    sign: SignStyle,
    /// `FM`: no padding.
    compact: bool,
}

/// Takes a pattern, all in upper case or all in lower case, from the start of `text`.
fn strip_pattern<'a>(text: &'a str, pattern: &str) -> Option<&'a str> {
    text.strip_prefix(pattern).or_else(|| text.strip_prefix(&pattern.to_ascii_lowercase()))
}

fn read_quoted(rest: &mut Chars<'_>, parts: &mut Vec<Part>) {
    while let Some(next) = rest.next() {
        match next {
            '"' => return,
            '\\' => parts.push(Part::Literal(rest.next().unwrap_or(next))),
            _ => parts.push(Part::Literal(next)),
        }
    }
}

fn read_parts(template: &str) -> R<Vec<Part>> {
    let mut parts = Vec::new();
    let mut rest = template.chars();
    loop {
        let text = rest.as_str();
        if let Some(name) = REFUSED.iter().find(|name| strip_pattern(text, name).is_some()) {
            return Err(format!(
                "to_char's pattern {name} is not supported: use 9 0 . , D G S MI and FM, and put text in double quotes"
            ));
        }
        let pattern = PATTERNS.iter().find_map(|&(name, part)| Some((strip_pattern(text, name)?, part)));
        if let Some((after, part)) = pattern.or_else(|| Some((text.strip_prefix("\\\"")?, Part::Literal('"')))) {
            parts.push(part);
            rest = after.chars();
            continue;
        }
        match rest.next() {
            None => return Ok(parts),
            Some('"') => read_quoted(&mut rest, &mut parts),
            Some(other) => parts.push(Part::Literal(other)),
        }
    }
}

impl Part {
    fn is_position(&self) -> bool {
        matches!(self, Self::Nine | Self::Zero | Self::Point)
    }
}

fn sign_style(parts: &[Part]) -> R<SignStyle> {
    let has_minus = parts.contains(&Part::Minus);
    let Some(at) = parts.iter().position(|part| *part == Part::Sign) else {
        return Ok(if has_minus { SignStyle::Fixed } else { SignStyle::Default });
    };
    let before = &parts[..at];
    let after = &parts[at + 1..];
    if has_minus || after.contains(&Part::Sign) {
        return Err("to_char's pattern S cannot be used with MI or with another S".to_owned());
    }
    match (before.iter().any(Part::is_position), after.iter().any(Part::is_position)) {
        (_, false) => Ok(SignStyle::After),
        (false, true) => Ok(SignStyle::Before),
        (true, true) => Err("to_char's pattern S must come before or after all digits, as in S99 or 99S".to_owned()),
    }
}

impl FromStr for NumberTemplate {
    type Err = String;

    fn from_str(template: &str) -> R<Self> {
        if template.len() > MAX_TEMPLATE_BYTES {
            return Err(format!("to_char's template is longer than {MAX_TEMPLATE_BYTES} bytes"));
        }
        let parts = read_parts(template)?;
        let positions: Vec<Part> = parts.iter().copied().filter(Part::is_position).collect();
        let mut sides = positions.split(|part| *part == Part::Point);
        let whole = sides.next().unwrap_or_default();
        let fraction = sides.next();
        if sides.next().is_some() {
            return Err("to_char's template has more than one decimal point".to_owned());
        }
        if fraction.is_some_and(<[Part]>::is_empty) {
            return Err(
                "to_char's template needs a digit after its point, as in 9.9, or the point in quotes".to_owned()
            );
        }
        if positions.is_empty() {
            return Err("to_char's template for a number needs a digit, 9 or 0".to_owned());
        }
        let sign = sign_style(&parts)?;
        if sign == SignStyle::Before && whole.is_empty() {
            return Err("to_char's pattern S needs a digit before the point, as in S9.99".to_owned());
        }
        Ok(Self {
            whole_digits: whole.len(),
            fraction_digits: fraction.map_or(0, <[Part]>::len),
            first_zero: whole.iter().position(|part| *part == Part::Zero),
            last_zero: positions.iter().rposition(|part| *part == Part::Zero),
            sign,
            compact: parts.contains(&Part::Fill),
            parts,
        })
    }
}

impl NumberTemplate {
    /// `to_char(numeric, text)`.
    pub fn write(&self, value: &Numeric) -> R<String> {
        Ok(self.lay_out(&value.round(self.fraction_digits as i64, Rounding::HalfAway)?.to_string()))
    }

    /// `to_char(float8, text)`, which shows no fraction past the 15th digit.
    pub fn write_double(&self, value: f64) -> R<String> {
        check_finite(value)?;
        let whole_length = format!("{:.0}", value.abs()).len();
        let places = self.fraction_digits.min(DOUBLE_DIGITS.saturating_sub(whole_length));
        // PostgreSQL's text then ends with the digits, and would lose a sign or other text that follows.
        if places < self.fraction_digits && (self.sign == SignStyle::After || !self.ends_with_digits()) {
            return Err("to_char shows only 15 digits of a double: cast it to numeric".to_owned());
        }
        Ok(self.lay_out(&format!("{value:.places$}")))
    }

    fn ends_with_digits(&self) -> bool {
        self.parts.iter().skip_while(|part| **part != Part::Point).all(Part::is_position)
    }

    /// What each position shows of a rounded number without its sign. A space stands for padding.
    fn cells(&self, number: &str) -> Vec<u8> {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fits = whole.len() <= self.whole_digits;
        let width = self.whole_digits;
        let mut cells = match fits {
            true => format!("{whole:>width$}").into_bytes(),
            false => vec![b'#'; width],
        };
        if fits && whole == "0" && !fraction.is_empty() {
            cells[width - 1] = b' ';
        }
        for cell in &mut cells[self.first_zero.unwrap_or(width)..] {
            if *cell == b' ' {
                *cell = b'0';
            }
        }
        if !fraction.is_empty() || (!fits && self.fraction_digits > 0) {
            cells.push(b'.');
            cells.extend(fraction.bytes().map(|digit| if fits { digit } else { b'#' }));
        }
        if self.compact && !fraction.is_empty() {
            let required = self.last_zero.map_or(0, |position| position + 1);
            while cells.len() > required && cells.last() == Some(&b'0') {
                cells.pop();
            }
            if cells.ends_with(b" .") {
                cells[width - 1] = b'0';
            }
        }
        cells
    }

    fn lay_out(&self, rounded: &str) -> String {
        let negative = rounded.starts_with('-');
        let number = rounded.trim_start_matches('-');
        let cells = self.cells(number);
        let padding = if self.compact { "" } else { " " };
        let sign = match self.sign {
            _ if negative => "-",
            SignStyle::Before | SignStyle::After => "+",
            SignStyle::Default | SignStyle::Fixed => padding,
        };
        let sign_leads = matches!(self.sign, SignStyle::Default | SignStyle::Before);
        let first_shown = cells.iter().position(|cell| *cell != b' ');
        let last_position = self.whole_digits + self.fraction_digits - usize::from(self.fraction_digits == 0);
        // The zero of `FM9.9`'s "0." does not count as a digit for a separator.
        let bare_zero = self.first_zero.is_none() && number.starts_with("0.") && cells.first() != Some(&b'.');
        let mut out = String::new();
        let mut position = 0;
        let mut after_digit = false;
        for part in &self.parts {
            match part {
                Part::Nine | Part::Zero | Part::Point => {
                    if sign_leads && first_shown == Some(position) {
                        out.push_str(sign);
                    }
                    let cell = cells.get(position).copied();
                    match cell {
                        Some(b' ') => out.push_str(padding),
                        Some(shown) => out.push(shown.into()),
                        None => {}
                    }
                    if self.sign == SignStyle::After && position == last_position {
                        out.push_str(sign);
                    }
                    after_digit = !matches!(cell, None | Some(b' ' | b'.'));
                    after_digit &= !(bare_zero && position < self.whole_digits);
                    position += 1;
                }
                Part::Separator => out.push_str(if after_digit { "," } else { padding }),
                Part::Minus => out.push_str(sign),
                Part::Literal(text) => out.push(*text),
                Part::Sign | Part::Fill => {}
            }
        }
        out
    }
}
