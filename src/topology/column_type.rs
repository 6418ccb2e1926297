//! Column types as a topology spells them, such as `array<decimal(10,2)> not null`.

use super::did_you_mean;
use crate::row::{Column, Type};

const MAX_DEPTH: usize = 32;
const NAMES: [&str; 15] = [
    "boolean",
    "int",
    "bigint",
    "double",
    "decimal",
    "text",
    "bytes",
    "date",
    "time",
    "timestamp",
    "interval",
    "json",
    "array",
    "map",
    "struct",
];

pub struct TypeError {
    pub message: String,
    pub hint: String,
}

fn error<T>(message: impl Into<String>, hint: impl Into<String>) -> Result<T, TypeError> {
    Err(TypeError { message: message.into(), hint: hint.into() })
}

/// The type, and whether it is `not null`.
pub fn parse(text: &str) -> Result<(Type, bool), TypeError> {
    let mut parser = Parser { rest: text };
    let ty = parser.ty(0)?;
    let required = parser.accept("not null");
    if !required {
        parser.accept("null");
    }
    match parser.rest.trim() {
        "" => Ok((ty, required)),
        rest => error(format!("unexpected `{rest}` after the type"), "only `not null` may follow a type"),
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// A word, a quoted name or one mark; empty at the end.
    fn token(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let length = match text.chars().next() {
            None => 0,
            Some(quote @ ('"' | '`')) => text[1..].find(quote).map_or(text.len(), |at| at + 2),
            Some(first) if in_word(first) => text.find(|c| !in_word(c)).unwrap_or(text.len()),
            Some(mark) => mark.len_utf8(),
        };
        self.rest = &text[length..];
        &text[..length]
    }

    /// Takes `tokens`, which spaces divide, if all of them come next.
    fn accept(&mut self, tokens: &str) -> bool {
        let before = self.rest;
        let found = tokens.split(' ').all(|wanted| self.token().eq_ignore_ascii_case(wanted));
        if !found {
            self.rest = before;
        }
        found
    }

    fn accept_any(&mut self, choices: &[&str]) {
        for tokens in choices {
            if self.accept(tokens) {
                return;
            }
        }
    }

    fn expect(&mut self, mark: &str) -> Result<(), TypeError> {
        match self.token() {
            token if token == mark => Ok(()),
            "" => error(format!("the type ends before its `{mark}`"), "inside `{...}`, quote a type that has a comma"),
            token => error(
                format!("expected `{mark}` in the type, found `{token}`"),
                "write it like decimal(10,2), array<int>, map<text,int> or struct<a int, b text>",
            ),
        }
    }

    fn ty(&mut self, depth: usize) -> Result<Type, TypeError> {
        if depth > MAX_DEPTH {
            return error(format!("the type is nested more than {MAX_DEPTH} deep"), "flatten it");
        }
        let name = self.token();
        let mut ty = match name.to_ascii_lowercase().as_str() {
            "boolean" | "bool" => Type::Boolean,
            "int" | "integer" | "int4" | "int32" | "smallint" | "int2" | "tinyint" => Type::Int,
            "bigint" | "int8" | "int64" | "long" => Type::BigInt,
            "double" | "float" | "float4" | "float8" | "float64" | "real" => self.skip_modifiers(Type::Double)?,
            "decimal" | "numeric" | "dec" => self.decimal()?,
            "text" | "string" | "varchar" | "char" | "character" => self.skip_modifiers(Type::Text)?,
            "bytes" | "bytea" | "binary" | "varbinary" | "blob" => self.skip_modifiers(Type::Bytes)?,
            "date" => Type::Date,
            "interval" => Type::Interval,
            "json" | "jsonb" => Type::Json,
            "time" => self.skip_modifiers(Type::Time)?,
            "timestamp" | "timestamptz" | "timestamp_ltz" | "datetime" => self.skip_modifiers(Type::Timestamp)?,
            "array" | "list" => self.enclosed(|parser| Ok(Type::Array(Box::new(parser.ty(depth + 1)?))))?,
            "map" => self.enclosed(|parser| parser.map(depth))?,
            "struct" | "row" => self.enclosed(|parser| parser.fields(depth))?,
            _ => return error(format!("unknown type `{name}`"), did_you_mean(name, NAMES)),
        };
        for _ in depth..MAX_DEPTH {
            if self.accept("[ ]") {
                ty = Type::Array(Box::new(ty));
            }
        }
        Ok(ty)
    }

    /// Skips what other dialects add to a type and we have no use for: a length, a time zone.
    fn skip_modifiers(&mut self, ty: Type) -> Result<Type, TypeError> {
        self.accept_any(&["precision", "varying"]);
        if self.accept("(") {
            self.token();
            self.expect(")")?;
        }
        self.accept_any(&["with time zone", "with local time zone", "without time zone"]);
        Ok(ty)
    }

    fn decimal(&mut self) -> Result<Type, TypeError> {
        let hint = "write decimal(p,s): p digits in all, up to 38, of which s follow the point";
        if !self.accept("(") {
            return error("a decimal needs its precision and scale", hint);
        }
        let precision = self.token().parse();
        let scale = if self.accept(",") { self.token().parse() } else { Ok(0) };
        self.expect(")")?;
        match (precision, scale) {
            (Ok(precision @ 1..=Type::MAX_PRECISION), Ok(scale)) if scale <= precision => {
                Ok(Type::Decimal { precision, scale })
            }
            _ => error("the decimal's precision or scale is out of range", hint),
        }
    }

    fn enclosed(&mut self, inside: impl FnOnce(&mut Self) -> Result<Type, TypeError>) -> Result<Type, TypeError> {
        let close = if self.accept("(") {
            ")"
        } else {
            self.expect("<")?;
            ">"
        };
        let ty = inside(self)?;
        self.expect(close)?;
        Ok(ty)
    }

    fn map(&mut self, depth: usize) -> Result<Type, TypeError> {
        if self.ty(depth + 1)? != Type::Text {
            return error("a map's keys must be text", "write map<text,T>");
        }
        self.expect(",")?;
        Ok(Type::Map(Box::new(self.ty(depth + 1)?)))
    }

    fn fields(&mut self, depth: usize) -> Result<Type, TypeError> {
        let mut fields: Vec<Column> = Vec::new();
        while fields.is_empty() || self.accept(",") {
            let name = self.token().trim_matches(['"', '`']);
            if fields.iter().any(|field| field.name == name) {
                return error(format!("the struct has two fields named `{name}`"), "keep one of them");
            }
            self.accept(":");
            fields.push(Column::new(name, self.ty(depth + 1)?));
        }
        Ok(Type::Struct(fields))
    }
}
