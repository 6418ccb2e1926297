//! PostgreSQL's date patterns, such as `YYYY-MM-DD"T"HH24:MI`, split into fields and literal text.

use super::calendar::R;
use super::scan::{Scanner, is_space};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Hour12,
    Hour24,
    Minute,
    Second,
    SecondOfDay,
    Millisecond,
    Microsecond,
    /// So many digits of a second.
    Fraction(u32),
    Meridiem,
    Era,
    /// So many of the last digits, where 4 means all.
    Year(u32),
    IsoYear(u32),
    YearWithComma,
    Century,
    Quarter,
    Month,
    MonthName,
    ShortMonthName,
    RomanMonth,
    WeekOfYear,
    WeekOfMonth,
    IsoWeek,
    Day,
    DayOfYear,
    IsoDayOfYear,
    Weekday,
    IsoWeekday,
    DayName,
    ShortDayName,
    Julian,
    ZoneName,
    ZoneHours,
    ZoneMinutes,
    Offset,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    Upper,
    Lower,
    Capitalized,
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub kind: Kind,
    pub name: &'static str,
    pub case: Case,
    /// False after `FM`.
    pub padded: bool,
    /// The case of `TH` after it.
    pub ordinal: Option<Case>,
}

#[derive(Clone, Copy)]
pub(super) enum Piece {
    Field(Field),
    /// A space or a punctuation mark outside quotes. In input, it matches any other, or none.
    Separator(char),
    Literal(char),
}

/// A name comes before those that it starts with.
const FIELDS: &[(&str, Kind)] = &[
    ("A.D.", Kind::Era),
    ("A.M.", Kind::Meridiem),
    ("AD", Kind::Era),
    ("AM", Kind::Meridiem),
    ("B.C.", Kind::Era),
    ("BC", Kind::Era),
    ("CC", Kind::Century),
    ("DAY", Kind::DayName),
    ("DDD", Kind::DayOfYear),
    ("DD", Kind::Day),
    ("DY", Kind::ShortDayName),
    ("D", Kind::Weekday),
    ("FF1", Kind::Fraction(1)),
    ("FF2", Kind::Fraction(2)),
    ("FF3", Kind::Fraction(3)),
    ("FF4", Kind::Fraction(4)),
    ("FF5", Kind::Fraction(5)),
    ("FF6", Kind::Fraction(6)),
    ("HH24", Kind::Hour24),
    ("HH12", Kind::Hour12),
    ("HH", Kind::Hour12),
    ("IDDD", Kind::IsoDayOfYear),
    ("ID", Kind::IsoWeekday),
    ("IW", Kind::IsoWeek),
    ("IYYY", Kind::IsoYear(4)),
    ("IYY", Kind::IsoYear(3)),
    ("IY", Kind::IsoYear(2)),
    ("I", Kind::IsoYear(1)),
    ("J", Kind::Julian),
    ("MI", Kind::Minute),
    ("MM", Kind::Month),
    ("MONTH", Kind::MonthName),
    ("MON", Kind::ShortMonthName),
    ("MS", Kind::Millisecond),
    ("OF", Kind::Offset),
    ("P.M.", Kind::Meridiem),
    ("PM", Kind::Meridiem),
    ("Q", Kind::Quarter),
    ("RM", Kind::RomanMonth),
    ("SSSSS", Kind::SecondOfDay),
    ("SSSS", Kind::SecondOfDay),
    ("SS", Kind::Second),
    ("TZH", Kind::ZoneHours),
    ("TZM", Kind::ZoneMinutes),
    ("TZ", Kind::ZoneName),
    ("US", Kind::Microsecond),
    ("WW", Kind::WeekOfYear),
    ("W", Kind::WeekOfMonth),
    ("Y,YYY", Kind::YearWithComma),
    ("YYYY", Kind::Year(4)),
    ("YYY", Kind::Year(3)),
    ("YY", Kind::Year(2)),
    ("Y", Kind::Year(1)),
];

impl Case {
    /// The letters of an ASCII word in this case.
    pub fn apply(self, word: &str) -> impl Iterator<Item = char> {
        word.char_indices().map(move |(index, letter)| {
            let is_upper = self == Self::Upper || (self == Self::Capitalized && index == 0);
            if is_upper { letter.to_ascii_uppercase() } else { letter.to_ascii_lowercase() }
        })
    }
}

impl Kind {
    pub fn is_word(self) -> bool {
        self.is_name() || matches!(self, Self::Meridiem | Self::Era | Self::RomanMonth | Self::ZoneName)
    }

    fn is_name(self) -> bool {
        matches!(self, Self::MonthName | Self::ShortMonthName | Self::DayName | Self::ShortDayName)
    }
}

/// Reads `word` if it comes next in upper or lower case, or capitalized where that is allowed.
fn keyword(text: &mut Scanner, word: &str, may_capitalize: bool) -> Option<Case> {
    let (start, rest) = text.0.split_at_checked(word.len())?;
    let case =
        [Case::Upper, Case::Lower, Case::Capitalized].into_iter().find(|case| case.apply(word).eq(start.chars()))?;
    if case == Case::Capitalized && !may_capitalize {
        return None;
    }
    text.0 = rest;
    Some(case)
}

pub(super) fn is_separator(letter: char) -> bool {
    letter.is_ascii_punctuation() || is_space(letter)
}

pub(super) fn parse(pattern: &str) -> R<Vec<Piece>> {
    let unsupported = |name| format!("`{name}` is not supported in a date pattern; put literal text in double quotes");
    let mut text = Scanner(pattern);
    let mut pieces = Vec::new();
    while !text.is_done() {
        let padded = keyword(&mut text, "FM", false).is_none();
        if let Some(name) = ["TM", "FX"].into_iter().find(|name| keyword(&mut text, name, false).is_some()) {
            return Err(unsupported(name));
        }
        let field =
            FIELDS.iter().find_map(|&(name, kind)| Some((name, kind, keyword(&mut text, name, kind.is_name())?)));
        if let Some((name, kind, case)) = field {
            let ordinal = keyword(&mut text, "TH", false);
            if ordinal.is_none() && text.0.starts_with("SP") {
                return Err(unsupported("SP"));
            }
            pieces.push(Piece::Field(Field { kind, name, case, padded, ordinal }));
        } else if text.eat('"') {
            while let Some(letter) = text.take_any().filter(|letter| *letter != '"') {
                pieces.push(Piece::Literal(if letter == '\\' { text.take_any().unwrap_or(letter) } else { letter }));
            }
        } else if let Some(letter) = text.take_any() {
            let letter = if letter == '\\' && text.eat('"') { '"' } else { letter };
            pieces.push(if is_separator(letter) { Piece::Separator(letter) } else { Piece::Literal(letter) });
        }
    }
    Ok(pieces)
}
