//! Reading text from left to right, and quoting it in errors.

/// The start of a value, for an error.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}

pub(super) fn is_space(letter: char) -> bool {
    matches!(letter, ' ' | '\t'..='\r')
}

/// The text that is still to be read.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a>(pub &'a str);

impl<'a> Scanner<'a> {
    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    pub fn peek(&self) -> Option<char> {
        self.0.chars().next()
    }

    pub fn take_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let letter = self.peek().filter(|letter| wanted(*letter))?;
        self.0 = &self.0[letter.len_utf8()..];
        Some(letter)
    }

    pub fn take_any(&mut self) -> Option<char> {
        self.take_if(|_| true)
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|letter| !wanted(letter)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    pub fn eat(&mut self, wanted: char) -> bool {
        self.take_if(|letter| letter == wanted).is_some()
    }

    pub fn expect(&mut self, wanted: char) -> Option<()> {
        self.eat(wanted).then_some(())
    }

    /// Passes over `word` in any case, if it comes next.
    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    /// Returns how many were skipped.
    pub fn spaces(&mut self) -> usize {
        self.take_while(is_space).len()
    }

    pub fn letters(&mut self) -> &'a str {
        self.take_while(|letter| letter.is_ascii_alphabetic())
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(|letter| letter.is_ascii_digit())
    }

    pub fn integer(&mut self) -> Option<i64> {
        self.digits().parse().ok()
    }

    /// -1 or 1, if a sign comes next.
    pub fn sign(&mut self) -> Option<i64> {
        self.take_if(|letter| matches!(letter, '+' | '-')).map(|sign| if sign == '-' { -1 } else { 1 })
    }

    /// A point and the digits after it, if they come next.
    pub fn fraction(&mut self) -> Option<f64> {
        let start = self.0;
        self.expect('.')?;
        let length = 1 + self.digits().len();
        Some(start[..length].parse().unwrap_or(0.0))
    }

    /// A fraction of a second in microseconds, rounded through a double as PostgreSQL does.
    pub fn fraction_micros(&mut self) -> Option<i64> {
        self.fraction().map(|fraction| (fraction * 1e6).round_ties_even() as i64)
    }
}

/// Calls `find` with a short name in lower case, without allocating.
pub(super) fn with_lowercase<T>(name: &str, find: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut buffer = [0; 40];
    let lower = buffer.get_mut(..name.len())?;
    lower.copy_from_slice(name.as_bytes());
    lower.make_ascii_lowercase();
    find(str::from_utf8(lower).ok()?)
}
