//! The catalog's SQL files, parsed.

use std::collections::HashMap;
use std::sync::LazyLock;

use sqlparser::ast::{ArrayElemTypeDef, DataType, Expr, Ident, Query};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::row::{Column, Type};
use crate::sql::syntax::grammar::Grammar;

const FILES: [&str; 4] = [
    include_str!("pg_catalog.sql"),
    include_str!("information_schema.sql"),
    include_str!("empty.sql"),
    include_str!("functions.sql"),
];

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::parse().expect("the catalog's own SQL is valid"));

/// A table's name has its schema only if that is `information_schema`.
#[derive(Default)]
pub struct Catalog {
    pub views: HashMap<String, Box<Query>>,
    pub empty_tables: HashMap<String, Vec<Column>>,
    /// One for each number of arguments.
    pub macros: HashMap<String, Vec<Macro>>,
}

pub struct Macro {
    pub parameters: Vec<Ident>,
    pub body: Expr,
}

impl Catalog {
    pub fn has_table(&self, name: &str) -> bool {
        self.views.contains_key(name) || self.empty_tables.contains_key(name)
    }

    fn parse() -> Result<Self, ParserError> {
        let mut catalog = Self::default();
        for file in FILES {
            let mut parser = Parser::new(&Grammar).try_with_sql(file)?;
            while parser.peek_token_ref().token != Token::EOF {
                parser.expect_keyword_is(Keyword::CREATE)?;
                catalog.define(&mut parser)?;
                parser.expect_token(&Token::SemiColon)?;
            }
        }
        Ok(catalog)
    }

    fn define(&mut self, parser: &mut Parser) -> Result<(), ParserError> {
        if parser.parse_keyword(Keyword::VIEW) {
            let name = parser.parse_object_name(false)?.to_string();
            parser.expect_keyword_is(Keyword::AS)?;
            self.views.insert(name, parser.parse_query()?);
        } else if parser.parse_keyword(Keyword::TABLE) {
            let name = parser.parse_object_name(false)?.to_string();
            self.empty_tables.insert(name, list(parser, column)?);
        } else {
            parser.expect_keyword_is(Keyword::FUNCTION)?;
            let name = parser.parse_identifier()?.value;
            let parameters = list(parser, |parser| parser.parse_identifier())?;
            parser.expect_keyword_is(Keyword::RETURN)?;
            self.macros.entry(name).or_default().push(Macro { parameters, body: parser.parse_expr()? });
        }
        Ok(())
    }
}

fn list<T>(parser: &mut Parser, item: fn(&mut Parser) -> Result<T, ParserError>) -> Result<Vec<T>, ParserError> {
    parser.expect_token(&Token::LParen)?;
    let items = parser.parse_comma_separated0(item, Token::RParen)?;
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

fn column(parser: &mut Parser) -> Result<Column, ParserError> {
    let name = parser.parse_identifier()?.value;
    Ok(Column::new(name, column_type(&parser.parse_data_type()?)?))
}

fn column_type(written: &DataType) -> Result<Type, ParserError> {
    Ok(match written {
        DataType::Boolean => Type::Boolean,
        DataType::Int(_) => Type::Int,
        DataType::BigInt(_) => Type::BigInt,
        DataType::Text => Type::Text,
        DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => Type::Array(Box::new(column_type(element)?)),
        _ => return Err(ParserError::ParserError(format!("no catalog has a column of type {written}"))),
    })
}
