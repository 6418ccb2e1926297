//! The text of an ad hoc statement to a syntax tree, if it only reads.

use sqlparser::ast::{Query, Statement};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::sql::syntax::grammar::Grammar;
use crate::sql::syntax::nesting;
use crate::sql::syntax::parse::{keyword, tokenize};
use crate::sql::{Problem, sqlstate};

const MAX_BYTES: usize = 1 << 20;
/// The parser builds a chain of these in a loop, and all that comes after it recurses.
const MAX_SET_OPERATIONS: usize = 500;

const MAX_PARAMETERS: usize = 10_000;

const WRITES: [Keyword; 14] = [
    Keyword::ALTER,
    Keyword::COMMENT,
    Keyword::COPY,
    Keyword::CREATE,
    Keyword::DELETE,
    Keyword::DROP,
    Keyword::GRANT,
    Keyword::INSERT,
    Keyword::MERGE,
    Keyword::REFRESH,
    Keyword::REVOKE,
    Keyword::TRUNCATE,
    Keyword::UPDATE,
    Keyword::VACUUM,
];

pub struct ParsedQuery {
    pub(super) query: Box<Query>,
    pub is_explained: bool,
    /// The number of the last that it names.
    pub parameter_count: usize,
}

pub fn read_only() -> Problem {
    let hint = "views change only with their sources; produce to a topic, or append to a journal";
    Problem::new("only queries can be run: nothing can be written, locked or copied", hint)
        .with_code(sqlstate::READ_ONLY)
}

pub fn parse(text: &str) -> Result<ParsedQuery, Problem> {
    let too_large = |message: String| Problem::new(message, "split it up").with_code(sqlstate::TOO_COMPLEX);
    if text.len() > MAX_BYTES {
        return Err(too_large(format!("the query is longer than {MAX_BYTES} bytes")));
    }
    let mut tokens = tokenize(text, true)?;
    let is_set_operator = |token: &&_| matches!(keyword(token), Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT);
    if tokens.iter().filter(is_set_operator).count() > MAX_SET_OPERATIONS {
        return Err(too_large(format!("the query has over {MAX_SET_OPERATIONS} UNIONs, INTERSECTs and EXCEPTs")));
    }
    match tokens.first().map(keyword) {
        Some(first) if WRITES.contains(&first) => return Err(read_only()),
        Some(Keyword::TABLE) => {
            let select_all = [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
            tokens.splice(..1, select_all.map(TokenWithSpan::wrap));
        }
        _ => {}
    }
    drop_parentheses_of_fetch(&mut tokens);
    let parameter_count = count_parameters(&tokens)?;
    let statements = Parser::new(&Grammar).with_tokens_with_locations(tokens).parse_statements();
    let Ok([statement]) = <[Statement; 1]>::try_from(statements?) else {
        return Err(Problem::new("give exactly one statement", "send each by itself").with_code(sqlstate::SYNTAX));
    };
    let (statement, is_explained) = match statement {
        Statement::Explain { statement, analyze: false, options: None, format: None, .. } => (*statement, true),
        Statement::Explain { statement, .. } if !matches!(*statement, Statement::Query(_)) => (*statement, true),
        Statement::Explain { .. } => {
            return Err(Problem::unsupported("`EXPLAIN` with options", "write `EXPLAIN SELECT ...`"));
        }
        other => (other, false),
    };
    match statement {
        Statement::Query(query) => {
            nesting::check(&query)?;

            Ok(ParsedQuery { query, is_explained, parameter_count })
        }
        Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_) => Err(read_only()),
        _ => Err(Problem::unsupported("this kind of statement", "write a SELECT")),
    }
}

/// The parser lacks `FETCH FIRST ($1) ROWS`.
fn drop_parentheses_of_fetch(tokens: &mut Vec<TokenWithSpan>) {
    let is_such = |five: &[TokenWithSpan]| {
        keyword(&five[0]) == Keyword::FETCH && five[2].token == Token::LParen && five[4].token == Token::RParen
    };
    let starts =
        Vec::from_iter(tokens.windows(5).enumerate().filter(|(_, five)| is_such(five)).map(|(start, _)| start));
    for start in starts.into_iter().rev() {
        tokens.remove(start + 4);
        tokens.remove(start + 2);
    }
}

fn count_parameters(tokens: &[TokenWithSpan]) -> Result<usize, Problem> {
    let mut count = 0;
    for token in tokens {
        let Token::Placeholder(name) = &token.token else { continue };
        let number = name.strip_prefix('$').and_then(|digits| digits.parse().ok());
        let Some(number @ 1..=MAX_PARAMETERS) = number else {
            let hint = format!("parameters are written $1 to ${MAX_PARAMETERS}");
            let problem = Problem::new(format!("`{name:.20}` is not a parameter"), hint);
            return Err(problem.with_code(sqlstate::UNKNOWN_PARAMETER).at(token.span));
        };
        count = count.max(number);
    }
    Ok(count)
}
