//! A client's text to its commands. Queries are only told apart here, and are parsed by whoever plans them.

use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use super::command::{Command, Sql};
use super::limits::MAX_SQL_BYTES;
use super::setting_rules::{DEFAULT_ISOLATION, ISOLATION, ISOLATION_LEVELS, SESSION_USER, TIME_ZONE, key_of};
use crate::read::sql::SqlError;

/// PostgreSQL cuts names to this length.
const MAX_NAME_BYTES: usize = 63;

/// Leaves out empty statements.
pub fn parse(text: &str) -> Result<Vec<Command>, SqlError> {
    if text.len() > MAX_SQL_BYTES {
        return Err(SqlError::new("54000", format!("the SQL is over {} MiB; use parameters", MAX_SQL_BYTES >> 20)));
    }
    // The usual text is one query, and need not be tokenized twice.
    let trimmed = text.trim_end().trim_end_matches(';');
    let is_select = trimmed.trim_start().get(..6).is_some_and(|start| start.eq_ignore_ascii_case("select"));
    if is_select && !trimmed.contains(';') {
        return Ok(vec![Command::Query(Sql { text: trimmed.to_owned(), offset: 0, is_explain: false })]);
    }
    let tokens = tokenize(text)?;
    let mut commands = Vec::new();
    for statement in tokens.split_inclusive(|placed| placed.token == Token::SemiColon) {
        let (tokens, end) = match statement {
            [tokens @ .., Placed { token: Token::SemiColon, byte, .. }] => (tokens, *byte),
            tokens => (tokens, text.len()),
        };
        if !tokens.is_empty() {
            commands.push(Parser { text: &text[..end], tokens }.statement()?);
        }
    }
    Ok(commands)
}

struct Placed {
    token: Token,
    /// How many bytes and characters come before it.
    byte: usize,
    character: usize,
}

/// Turns the tokenizer's lines and columns into offsets. It only goes forward.
struct Offsets<'a> {
    text: &'a str,
    line: u64,
    column: u64,
    byte: usize,
    character: usize,
}

impl Offsets<'_> {
    fn go_to(&mut self, location: Location) {
        while (self.line, self.column) < (location.line, location.column)
            && let Some(passed) = self.text[self.byte..].chars().next()
        {
            self.byte += passed.len_utf8();
            self.character += 1;
            (self.line, self.column) = if passed == '\n' { (self.line + 1, 1) } else { (self.line, self.column + 1) };
        }
    }
}

/// Leaves out spaces and comments.
fn tokenize(text: &str) -> Result<Vec<Placed>, SqlError> {
    let mut offsets = Offsets { text, line: 1, column: 1, byte: 0, character: 0 };
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location().map_err(|error| {
        offsets.go_to(error.location);
        SqlError { position: Some(offsets.character + 1), ..SqlError::new("42601", error.message) }
    })?;
    let significant = tokens.into_iter().filter(|found| !matches!(found.token, Token::Whitespace(_)));
    let placed = significant.map(|found| {
        offsets.go_to(found.span.start);
        Placed { token: found.token, byte: offsets.byte, character: offsets.character }
    });
    Ok(placed.collect())
}

struct Parser<'a> {
    /// The client's text, up to the end of this statement.
    text: &'a str,
    /// Those that have not been taken.
    tokens: &'a [Placed],
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<&'a Token> {
        self.tokens.first().map(|placed| &placed.token)
    }

    fn skip(&mut self, count: usize) {
        self.tokens = &self.tokens[count..];
    }

    fn take_token(&mut self, token: &Token) -> bool {
        let is_next = self.peek() == Some(token);
        self.skip(is_next.into());
        is_next
    }

    /// Takes the words of `phrase`, if they all come next.
    fn take(&mut self, phrase: &str) -> bool {
        let mut count = 0;
        for expected in phrase.split(' ') {
            match self.tokens.get(count).map(|placed| &placed.token) {
                Some(Token::Word(word)) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected) => {}
                _ => return false,
            }
            count += 1;
        }
        self.skip(count);
        true
    }

    fn take_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.take(phrase))
    }

    fn require(&mut self, phrase: &str) -> Result<(), SqlError> {
        if self.take(phrase) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> SqlError {
        let (place, before) = match self.tokens.first() {
            Some(next) => (format!("at or near \"{:.60}\"", next.token.to_string()), next.character),
            None => ("at end of input".to_owned(), self.text.chars().count()),
        };
        SqlError { position: Some(before + 1), ..SqlError::new("42601", format!("syntax error {place}")) }
    }

    fn name(&mut self) -> Result<String, SqlError> {
        let Some(Token::Word(word)) = self.peek() else { return Err(self.unexpected()) };
        self.skip(1);
        Ok(if word.quote_style.is_some() { word.value.clone() } else { word.value.to_ascii_lowercase() })
    }

    fn name_or_all(&mut self) -> Result<Option<String>, SqlError> {
        if self.take("all") { Ok(None) } else { self.name().map(Some) }
    }

    fn savepoint_name(&mut self) -> Result<String, SqlError> {
        let name = self.name()?;
        Ok(name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned())
    }

    /// Takes all that is left.
    fn query(&mut self) -> Result<Sql, SqlError> {
        let Some(&Placed { byte, character, .. }) = self.tokens.first() else { return Err(self.unexpected()) };
        let is_explain = self.take("explain");
        self.tokens = &[];
        Ok(Sql { text: self.text[byte..].to_owned(), offset: character, is_explain })
    }

    fn statement(mut self) -> Result<Command, SqlError> {
        let command = self.command()?;
        if self.tokens.is_empty() { Ok(command) } else { Err(self.unexpected()) }
    }

    fn command(&mut self) -> Result<Command, SqlError> {
        Ok(if self.take("begin") {
            self.take_any(&["work", "transaction"]);
            Command::Begin { tag: "BEGIN", isolation: self.modes()? }
        } else if self.take("start transaction") {
            Command::Begin { tag: "START TRANSACTION", isolation: self.modes()? }
        } else if let Some(word) = self.take_any(&["commit", "end", "rollback", "abort"]) {
            self.end(word)?
        } else if self.take("savepoint") {
            Command::Savepoint(self.savepoint_name()?)
        } else if self.take_any(&["release savepoint", "release"]).is_some() {
            Command::Release(self.savepoint_name()?)
        } else if self.take("set") {
            self.set()?
        } else if self.take("reset") {
            Command::Reset(self.key_or_all()?)
        } else if self.take("show") {
            Command::Show(self.key_or_all()?)
        } else if self.take("declare") {
            self.declare()?
        } else if let Some(word) = self.take_any(&["fetch", "move"]) {
            self.fetch(word == "move")?
        } else if self.take("close") {
            Command::Close(self.name_or_all()?)
        } else if self.take_any(&["deallocate prepare", "deallocate"]).is_some() {
            Command::Deallocate(self.name_or_all()?)
        } else if self.take("discard") {
            self.discard()?
        } else if self.take("unlisten") {
            if !self.take_token(&Token::Mul) {
                self.name()?;
            }
            Command::Nothing("UNLISTEN")
        } else {
            Command::Query(self.query()?)
        })
    }

    /// Gives the isolation level. No other mode makes a difference to a transaction that only reads.
    fn modes(&mut self) -> Result<Option<&'static str>, SqlError> {
        let mut isolation = None;
        while !self.tokens.is_empty() {
            if self.take("isolation level") {
                isolation = Some(self.take_any(&ISOLATION_LEVELS).ok_or_else(|| self.unexpected())?);
            } else if self.take_any(&["read only", "read write", "deferrable", "not deferrable"]).is_none() {
                return Err(self.unexpected());
            }
            self.take_token(&Token::Comma);
        }
        Ok(isolation)
    }

    fn end(&mut self, word: &str) -> Result<Command, SqlError> {
        self.take_any(&["work", "transaction"]);
        if word == "rollback" && self.take_any(&["to savepoint", "to"]).is_some() {
            return self.savepoint_name().map(Command::RollbackTo);
        }
        let chains = self.take_any(&["and chain", "and no chain"]) == Some("and chain");
        Ok(Command::End { is_commit: matches!(word, "commit" | "end"), chains })
    }

    fn discard(&mut self) -> Result<Command, SqlError> {
        match self.take_any(&["all", "plans", "sequences", "temp", "temporary"]) {
            Some("all") => Ok(Command::DiscardAll),
            Some("plans") => Ok(Command::Nothing("DISCARD PLANS")),
            Some("sequences") => Ok(Command::Nothing("DISCARD SEQUENCES")),
            Some(_) => Ok(Command::Nothing("DISCARD TEMP")),
            None => Err(self.unexpected()),
        }
    }

    fn key(&mut self) -> Result<String, SqlError> {
        let mut name = self.name()?;
        while self.take_token(&Token::Period) {
            name.push('.');
            name.push_str(&self.name()?);
        }
        Ok(key_of(&name))
    }

    fn key_or_all(&mut self) -> Result<Option<String>, SqlError> {
        let phrases = [
            ("time zone", TIME_ZONE),
            ("transaction isolation level", ISOLATION),
            ("session authorization", SESSION_USER),
        ];
        if let Some((_, key)) = phrases.into_iter().find(|(phrase, _)| self.take(phrase)) {
            return Ok(Some(key.to_owned()));
        }
        if self.take("all") { Ok(None) } else { self.key().map(Some) }
    }

    fn set(&mut self) -> Result<Command, SqlError> {
        if self.take("session characteristics as transaction") {
            let Some(level) = self.modes()? else { return Ok(Command::Nothing("SET")) };
            let value = Some(level.to_owned());
            return Ok(Command::Set { key: DEFAULT_ISOLATION.to_owned(), value, is_local: false });
        }
        let is_local = self.take("local");
        if self.take_any(&["session authorization", "session session authorization"]).is_some() {
            return Ok(Command::Set { key: SESSION_USER.to_owned(), value: self.values(SESSION_USER)?, is_local });
        }
        self.take("session");
        if self.take("transaction") {
            return Ok(Command::SetTransaction { isolation: self.modes()? });
        }
        if self.take("time zone") {
            return Ok(Command::Set { key: TIME_ZONE.to_owned(), value: self.zone()?, is_local });
        }
        let key = self.key()?;
        let has_sign = self.take_token(&Token::Eq) || self.take("to");
        let key = match key.as_str() {
            _ if has_sign => key,
            "role" => key,
            "names" => "client_encoding".to_owned(),
            "schema" => "search_path".to_owned(),
            _ => return Err(self.unexpected()),
        };
        let value = self.values(&key)?;
        Ok(Command::Set { key, value, is_local })
    }

    fn zone(&mut self) -> Result<Option<String>, SqlError> {
        if self.take_any(&["local", "default"]).is_some() {
            return Ok(None);
        }
        self.take("interval");
        let zone = self.value()?;
        self.take_any(&["hour to minute", "hour"]);
        Ok(Some(zone))
    }

    /// Gives `None` for DEFAULT.
    fn values(&mut self, key: &str) -> Result<Option<String>, SqlError> {
        if self.take("default") {
            return Ok(None);
        }
        let mut values = Vec::new();
        while values.is_empty() || self.take_token(&Token::Comma) {
            let value = self.value()?;
            let is_plain = value.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            values.push(if key == "search_path" && !is_plain { format!("\"{value}\"") } else { value });
        }
        Ok(Some(values.join(", ")))
    }

    fn value(&mut self) -> Result<String, SqlError> {
        let sign = if self.take_token(&Token::Minus) { "-" } else { "" };
        self.take_token(&Token::Plus);
        let value = match self.peek() {
            Some(Token::Number(digits, _)) => format!("{sign}{digits}"),
            _ if !sign.is_empty() => return Err(self.unexpected()),
            Some(Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text)) => text.clone(),
            Some(Token::DollarQuotedString(text)) => text.value.clone(),
            _ => return self.name(),
        };
        self.skip(1);
        Ok(value)
    }

    fn declare(&mut self) -> Result<Command, SqlError> {
        let name = self.name()?;
        let mut is_binary = false;
        while let Some(option) = self.take_any(&["binary", "asensitive", "insensitive", "no scroll", "scroll"]) {
            if option == "scroll" {
                return Err(SqlError::new("0A000", "a cursor can only scan forward; leave out SCROLL"));
            }
            is_binary |= option == "binary";
        }
        self.require("cursor")?;
        let is_held = self.take_any(&["with hold", "without hold"]) == Some("with hold");
        self.require("for")?;
        Ok(Command::Declare { name, is_binary, is_held, query: self.query()? })
    }

    fn fetch(&mut self, is_move: bool) -> Result<Command, SqlError> {
        self.take_any(&["next", "forward"]);
        let jumps = self.take_any(&["prior", "first", "last", "absolute", "relative", "backward"]).is_some();
        if jumps || self.take_token(&Token::Minus) {
            return Err(SqlError::new("55000", "a cursor can only scan forward, by NEXT, FORWARD, ALL or a count"));
        }
        let count = if let Some(Token::Number(digits, _)) = self.peek() {
            let count = digits.parse::<u64>().map_err(|_| self.unexpected())?;
            self.skip(1);
            count
        } else if self.take("all") {
            u64::MAX
        } else {
            1
        };
        if count == 0 && !is_move {
            return Err(SqlError::new("55000", "a cursor can only scan forward, and FETCH 0 asks for a row again"));
        }
        self.take_any(&["from", "in"]);
        Ok(Command::Fetch { name: self.name()?, count, is_move })
    }
}

#[cfg(test)]
mod tests;
