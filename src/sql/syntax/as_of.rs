//! `JOIN t FOR SYSTEM_TIME AS OF x ON c`, as `JOIN t ON marker(x) AND c`. The parser knows the clause
//! only in other dialects.

use std::ops::ControlFlow;

use sqlparser::ast::{
    BinaryOperator, Expr, JoinConstraint, JoinOperator, Query, Select, TableFactor, VisitMut, VisitorMut,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::build::plain_arguments;
use super::grammar::Grammar;

use crate::sql::Problem;
use crate::sql::logical::markers;

const CLAUSE: [Keyword; 4] = [Keyword::FOR, Keyword::SYSTEM_TIME, Keyword::AS, Keyword::OF];
const MAX_CLAUSES: usize = 100;

fn is_clause(tokens: &[TokenWithSpan]) -> bool {
    let mut pairs = tokens.iter().zip(CLAUSE);
    pairs.all(|(token, keyword)| matches!(&token.token, Token::Word(word) if word.keyword == keyword))
}

/// First the clause becomes an argument of its table: `t(marker(x))`.
pub fn to_arguments(mut tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>, Problem> {
    for count in 0.. {
        let Some(at) = tokens.windows(CLAUSE.len()).position(is_clause) else { break };
        if count == MAX_CLAUSES {
            let message = format!("the SQL has more than {MAX_CLAUSES} `AS OF` clauses");
            return Err(Problem::new(message, "split it into several views").at(tokens[at].span));
        }
        let span = tokens[at].span;
        let rest = tokens.split_off(at + CLAUSE.len());
        let mut parser = Parser::new(&Grammar).with_tokens_with_locations(rest.clone());
        let time = parser.parse_expr()?;
        let (written, rest) = rest.split_at(parser.index().min(rest.len()));
        let is_proctime = time.to_string().eq_ignore_ascii_case("proctime()");
        let placed = |token| TokenWithSpan { token, span };
        tokens.truncate(at);
        tokens.extend([Token::LParen, Token::make_word(markers::AS_OF, Some('"')), Token::LParen].map(placed));
        if !is_proctime {
            tokens.extend_from_slice(written);
        }
        tokens.extend([Token::RParen, Token::RParen].map(placed));
        tokens.extend_from_slice(rest);
    }
    Ok(tokens)
}

/// The marker that a table has as its argument.
pub fn marker_of(table: &TableFactor) -> Option<&Expr> {
    let TableFactor::Table { args: Some(arguments), .. } = table else { return None };
    let is_marker =
        |expr: &&Expr| matches!(expr, Expr::Function(call) if call.name.to_string().contains(markers::AS_OF));
    plain_arguments(&arguments.args)?.pop().filter(is_marker)
}

/// Then it moves to the condition, where the join is of a kind that can have it.
pub fn to_conditions(query: &mut Query) {
    _ = query.visit(&mut MarkerMover);
}

struct MarkerMover;

impl VisitorMut for MarkerMover {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        use JoinOperator::{Inner, Join, Left, LeftOuter};
        for join in select.from.iter_mut().flat_map(|from| &mut from.joins) {
            if let Some(marker) = marker_of(&join.relation).cloned()
                && let Join(constraint) | Inner(constraint) | Left(constraint) | LeftOuter(constraint) =
                    &mut join.join_operator
                && let (JoinConstraint::On(condition), TableFactor::Table { args, .. }) =
                    (constraint, &mut join.relation)
            {
                *args = None;
                *condition = Expr::BinaryOp {
                    left: Box::new(marker),
                    op: BinaryOperator::And,
                    right: Box::new(condition.clone()),
                };
            }
        }
        ControlFlow::Continue(())
    }
}
