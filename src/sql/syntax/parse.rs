//! SQL text to a syntax tree that has only what we can run.

use std::collections::{BTreeMap, BTreeSet};

use sqlparser::ast::{Expr, Ident, Query, Statement};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use super::grammar::Grammar;
use super::supported::Use;
use super::{as_of, dialects, supported};
use crate::sql::Problem;
use crate::topology::Scalar;

const MAX_TOKENS: usize = 50_000;

pub struct Parsed {
    pub query: Box<Query>,
    /// The sources and views that it names.
    pub tables: Vec<Ident>,
    /// Without white space and comments.
    pub tokens: Vec<Token>,
    /// The places of the tokens that name one of the `tables`, or qualify a column.
    pub table_places: Vec<usize>,
}

/// `renames` has the names to read in place of some tables' names, which are in lower case.
pub fn query(sql: &Scalar, renames: &BTreeMap<String, String>) -> Result<Parsed, Vec<Problem>> {
    let mut spanned = tokenize(&sql.text, sql.keeps_lines()).map_err(|problem| vec![problem])?;
    if renames.is_empty() {
        return query_of(spanned);
    }
    spanned.retain(|token| token.token != Token::SemiColon);
    let Parsed { tables, table_places, .. } = query_of(spanned.clone())?;
    for place in table_places {
        if let Token::Word(word) = &spanned[place].token
            && tables.iter().any(|table| table.value.eq_ignore_ascii_case(&word.value))
            && let Some(name) = renames.get(&word.value.to_lowercase())
        {
            spanned[place].token = Token::make_word(name, word.quote_style);
        }
    }
    query_of(spanned)
}

fn query_of(spanned: Vec<TokenWithSpan>) -> Result<Parsed, Vec<Problem>> {
    let written = spanned.iter().filter(|token| token.token != Token::SemiColon);
    let (tokens, spans): (Vec<Token>, Vec<_>) = written.map(|token| (token.token.clone(), token.span)).unzip();
    let spanned = as_of::to_arguments(spanned).map_err(|problem| vec![problem])?;
    let statements = Parser::new(&Grammar).with_tokens_with_locations(spanned).parse_statements();
    let explain = |error: ParserError| {
        let mut problem = Problem::from(error);
        if let Some(hint) = dialects::hint(&tokens) {
            problem.hint = hint.to_owned();
        }
        vec![problem]
    };
    match <[Statement; 1]>::try_from(statements.map_err(explain)?) {
        Ok([Statement::Query(mut query)]) => {
            as_of::to_conditions(&mut query);
            let tables = supported::check(&query, Use::View)?;
            let named = BTreeSet::from_iter(tables.iter().map(|table| table.span));
            let is_table =
                |&place: &usize| named.contains(&spans[place]) || tokens.get(place + 1) == Some(&Token::Period);
            let table_places = (0..tokens.len()).filter(is_table).collect();
            Ok(Parsed { query, tables, tokens, table_places })
        }
        _ => {
            let hint = dialects::hint(&tokens).unwrap_or("write only the query; the view's name is its key in `views`");
            Err(vec![Problem::new("a view is one SELECT", hint)])
        }
    }
}

pub fn expression(text: &str) -> Result<Expr, Vec<Problem>> {
    let tokens = tokenize(text, true).map_err(|problem| vec![problem])?;
    let mut parser = Parser::new(&Grammar).with_tokens_with_locations(tokens);
    let parsed = parser.parse_expr().and_then(|expr| parser.expect_token(&Token::EOF).map(|_| expr));
    let expr = parsed.map_err(|error| vec![Problem::from(error)])?;
    supported::check(&expr, Use::View)?;
    Ok(expr)
}

/// Empty, if the text cannot be read.
pub fn tokens(text: &str) -> Vec<Token> {
    tokenize(text, true).unwrap_or_default().into_iter().map(|token| token.token).collect()
}

pub fn tokenize(text: &str, keeps_lines: bool) -> Result<Vec<TokenWithSpan>, Problem> {
    let mut tokens = Tokenizer::new(&Grammar, text).tokenize_with_location()?;
    let is_comment =
        |token: &&TokenWithSpan| matches!(token.token, Token::Whitespace(Whitespace::SingleLineComment { .. }));
    if !keeps_lines && let Some(comment) = tokens.iter().find(is_comment) {
        let hint = "YAML joins these lines into one; write the SQL in a `|` block, or use /* ... */";
        return Err(Problem::new("this `--` comment would swallow the rest of the SQL", hint).at(comment.span));
    }
    join_question_marks(&mut tokens);
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    drop_materialized(&mut tokens);
    if tokens.len() > MAX_TOKENS {
        return Err(Problem::new(
            format!("the SQL is longer than {MAX_TOKENS} words and symbols"),
            "split it into several views",
        ));
    }
    Ok(tokens)
}

/// The tokenizer takes JSON's `?`, `?|` and `?&` for a parameter.
fn join_question_marks(tokens: &mut Vec<TokenWithSpan>) {
    for token in tokens.iter_mut().filter(|token| matches!(&token.token, Token::Placeholder(name) if name == "?")) {
        token.token = Token::Question;
    }
    tokens.dedup_by(|next, first| {
        first.token = match (&first.token, &next.token) {
            (Token::Question, Token::Pipe) => Token::QuestionPipe,
            (Token::Question, Token::Ampersand) => Token::QuestionAnd,
            _ => return false,
        };
        true
    });
}

pub fn keyword(token: &TokenWithSpan) -> Keyword {
    if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
}

/// In `WITH name AS [NOT] MATERIALIZED (...)` it is only advice, and the parser lacks it.
fn drop_materialized(tokens: &mut Vec<TokenWithSpan>) {
    let mut kept: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for token in tokens.drain(..) {
        let advice = match (&token.token, &kept[..]) {
            (Token::LParen, [.., second, third])
                if [second, third].map(keyword) == [Keyword::AS, Keyword::MATERIALIZED] =>
            {
                1
            }
            (Token::LParen, [.., first, second, third])
                if [first, second, third].map(keyword) == [Keyword::AS, Keyword::NOT, Keyword::MATERIALIZED] =>
            {
                2
            }
            _ => 0,
        };
        kept.truncate(kept.len() - advice);
        kept.push(token);
    }
    *tokens = kept;
}
