//! The parser's generic dialect, with PostgreSQL's order of operators.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, Expr, Ident, UnaryOperator};
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::nesting;

const COMPARISON: u8 = 20;
/// Of `BETWEEN`, `IN`, `LIKE` and their like.
const RANGE: u8 = 22;
/// Of every operator that is not named here, such as `||` and `~`.
const OTHER: u8 = 25;
const SUM: u8 = 30;
const PRODUCT: u8 = 40;
const POWER: u8 = 42;
const ZONE: u8 = 44;
const SIGN: u8 = 46;

#[derive(Debug)]
pub struct Grammar;

macro_rules! as_generic {
    ($($method:ident),*) => {
        $(fn $method(&self) -> bool {
            GenericDialect.$method()
        })*
    };
}

impl Dialect for Grammar {
    /// The parser asks for some syntax, such as `UNNEST`, by the dialect's type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    /// Operators such as `#>` and `@>` need no space before them.
    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character) && !matches!(character, '#' | '@')
    }

    // What a query can have. Some is parsed only to be refused by name.
    as_generic!(
        allow_extract_custom,
        allow_extract_single_quotes,
        support_map_literal_syntax,
        supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_connect_by,
        supports_cte_without_as,
        supports_dictionary_syntax,
        supports_empty_projections,
        supports_extract_comma_syntax,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_interval_options,
        supports_left_associative_joins_without_parens,
        supports_limit_by,
        supports_limit_comma,
        supports_match_recognize,
        supports_multiline_comment_hints,
        supports_named_fn_args_with_assignment_operator,
        supports_nested_comments,
        supports_parens_around_table_factor,
        supports_partition_by_after_order_by,
        supports_pipe_operator,
        supports_prewhere,
        supports_projection_trailing_commas,
        supports_quote_delimited_string,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude,
        supports_select_wildcard_ilike,
        supports_select_wildcard_rename,
        supports_select_wildcard_replace,
        supports_settings,
        supports_string_escape_constant,
        supports_struct_literal,
        supports_unicode_string_literal,
        supports_values_as_table_factor,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg
    );

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Eq => COMPARISON,
            Precedence::Between | Precedence::Like => RANGE,
            Precedence::Ampersand | Precedence::Caret | Precedence::Pipe | Precedence::PgOther => OTHER,
            Precedence::PlusMinus => SUM,
            Precedence::AtTz => ZONE,
            // The parser reads a sign's operand at this level. `*`, `/` and `%` get theirs below.
            Precedence::MulDivModOp => SIGN,
            other => GenericDialect.prec_value(other),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(match parser.peek_token_ref().token {
            Token::Mul | Token::Div | Token::Mod => PRODUCT,
            Token::Caret => POWER,
            Token::StringConcat
            | Token::CaretAt
            | Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk
            | Token::DoubleTilde
            | Token::DoubleTildeAsterisk
            | Token::ExclamationMarkDoubleTilde
            | Token::ExclamationMarkDoubleTildeAsterisk => OTHER,
            // In a slice or a map. It is never an operator.
            Token::Colon => self.prec_unknown(),
            _ => return None,
        }))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        match &parser.peek_token_ref().token {
            // It is a common name for a column, and a view has no user.
            Token::Word(word) if word.keyword == Keyword::USER => Some(parser.parse_identifier().map(Expr::Identifier)),
            Token::Word(word) if word.keyword == Keyword::TRIM => parser.maybe_parse(trim_of_spaces).transpose(),
            Token::Tilde => {
                parser.advance_token();
                let operand = parser.parse_subexpr(OTHER);
                Some(operand.map(|operand| Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr: Box::new(operand) }))
            }
            _ => None,
        }
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        if parser.consume_token(&Token::Sharp) {
            let right = parser.parse_subexpr(precedence).map(Box::new);
            let op = BinaryOperator::PGBitwiseXor;
            return Some(right.and_then(|right| Ok(Expr::BinaryOp { left: Box::new(copy_of(left)?), op, right })));
        }
        let is_negated = parser.parse_keywords(&[Keyword::NOT, Keyword::BETWEEN, Keyword::SYMMETRIC]);
        if !is_negated && !parser.parse_keywords(&[Keyword::BETWEEN, Keyword::SYMMETRIC]) {
            return None;
        }
        let mut between = copy_of(left).and_then(|left| parser.parse_between(left, is_negated));
        if let Ok(Expr::Between { low, .. }) = &mut between {
            **low = Expr::Prefixed { prefix: Ident::new("SYMMETRIC"), value: low.clone() };
        }
        Some(between)
    }
}

fn copy_of(operand: &Expr) -> Result<Expr, ParserError> {
    nesting::check(operand).map_err(|problem| ParserError::ParserError(problem.message))?;
    Ok(operand.clone())
}

/// `TRIM(LEADING FROM text)`, which the parser lacks.
fn trim_of_spaces(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let trim_where = parser.maybe_parse(|parser| parser.parse_trim_where())?;
    parser.expect_keyword_is(Keyword::FROM)?;
    let expr = Box::new(parser.parse_expr()?);
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Trim { expr, trim_where, trim_what: None, trim_characters: None })
}

/// The lower bound of a `BETWEEN SYMMETRIC`. The syntax tree has no place for the word but before that.
pub fn symmetric_bound(low: &Expr) -> Option<&Expr> {
    match low {
        Expr::Prefixed { prefix, value } if prefix.value == "SYMMETRIC" => Some(value),
        _ => None,
    }
}
