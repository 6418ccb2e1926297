//! Functions of arrays, maps and structs.

use std::cmp::Ordering;
use std::collections::HashSet;

use crate::plan::Effect::{self, Values};
use crate::row::{MAX_VALUE_BYTES, Type, find_name, packed};
use crate::sql::Problem;
use crate::sql::binding::casts::stored_type;
use crate::sql::binding::kernel::{self, Kernel, kernel, too_large};
use crate::sql::binding::library;
use crate::sql::binding::parameters::{BigInt, Boolean, Elements, Int, Length, Nullable, Packed, Text, TextArray};
use crate::sql::binding::sql_type::{NumberKind, SqlType};
use crate::sql::binding::typed::{Result, Typed, apply, mismatch};
use crate::sql::binding::unify::{Scales, common_type, literal_beside, unified};
use crate::topology::did_you_mean;

const NULL: &[u8] = &[packed::NULL];

/// What an argument is. Arrays and elements are brought to one type of element.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Array,
    Element,
    Count,
    Text,
}
use Role::{Array as A, Count as N, Element as E, Text as T};

#[derive(Clone, Copy)]
enum Gives {
    /// DataFusion's function of that name decides.
    AsLibrary,
    Array(Kernel),
    Element(Kernel),
    /// An element. DataFusion's function is quicker, but takes only numbers and times.
    Extreme(Kernel),
    Boolean(Kernel),
    Int(Kernel),
    Position(Kernel),
    Positions(Kernel),
}

struct Function(&'static str, &'static [Role], Gives, Option<Effect>);

const fn of_library(name: &'static str, roles: &'static [Role]) -> Function {
    Function(name, roles, Gives::AsLibrary, None)
}

static FUNCTIONS: &[Function] = &[
    of_library("array_has", &[A, E]),
    of_library("array_has_all", &[A, A]),
    of_library("array_has_any", &[A, A]),
    of_library("array_length", &[A]),
    of_library("array_slice", &[A, N, N]),
    of_library("array_slice", &[A, N, N, N]),
    of_library("array_remove_all", &[A, E]),
    of_library("array_distinct", &[A]),
    of_library("array_sort", &[A]),
    of_library("array_sort", &[A, T]),
    of_library("array_sort", &[A, T, T]),
    of_library("array_reverse", &[A]),
    Function("array_min", &[A], Gives::Extreme(kernel!((array: Elements) -> Packed, present(&array).min())), None),
    Function("array_max", &[A], Gives::Extreme(kernel!((array: Elements) -> Packed, present(&array).max())), None),
    of_library("array_union", &[A, A]),
    of_library("array_intersect", &[A, A]),
    of_library("array_except", &[A, A]),
    of_library("flatten", &[A]),
    of_library("array_repeat", &[E, N]),
    of_library("range", &[N]),
    of_library("range", &[N, N]),
    of_library("range", &[N, N, N]),
    of_library("generate_series", &[N, N]),
    of_library("generate_series", &[N, N, N]),
    Function(
        "array_element",
        &[A, N],
        Gives::Element(kernel!((array: Elements, index: BigInt) -> Packed, {
            slice(&array, index, index).first().copied()
        })),
        Some(Values),
    ),
    Function(
        "slice",
        &[A, N, N],
        Gives::Array(kernel!((array: Elements, first: BigInt, last: BigInt) -> Elements, {
            slice(&array, first, last).to_vec()
        })),
        Some(Values),
    ),
    Function(
        "array_length",
        &[A, N],
        Gives::Position(kernel!((length: Length, dimension: BigInt) -> BigInt, {
            upper_bound(length, dimension)?.map(i64::from)
        })),
        Some(Values),
    ),
    Function(
        "array_upper",
        &[A, N],
        Gives::Int(kernel!((length: Length, dimension: BigInt) -> Int, {
            upper_bound(length, dimension)?
        })),
        None,
    ),
    Function(
        "array_lower",
        &[A, N],
        Gives::Int(kernel!((length: Length, dimension: BigInt) -> Int, {
            upper_bound(length, dimension)?.map(|_| 1)
        })),
        None,
    ),
    Function(
        "array_append",
        &[A, E],
        Gives::Array(kernel!((array: Nullable<Elements>, last: Nullable<Packed>) -> Elements, {
            [array.unwrap_or_default(), vec![last.unwrap_or(NULL)]].concat()
        })),
        None,
    ),
    Function(
        "array_prepend",
        &[E, A],
        Gives::Array(kernel!((first: Nullable<Packed>, array: Nullable<Elements>) -> Elements, {
            [vec![first.unwrap_or(NULL)], array.unwrap_or_default()].concat()
        })),
        None,
    ),
    Function(
        "array_cat",
        &[A, A],
        Gives::Array(kernel!((left: Nullable<Elements>, right: Nullable<Elements>) -> Elements, {
            left.into_iter().chain(right).reduce(|left, right| [left, right].concat())
        })),
        None,
    ),
    Function(
        "array_remove",
        &[A, E],
        Gives::Array(kernel!((array: Elements, unwanted: Nullable<Packed>) -> Elements, {
            Vec::from_iter(array.into_iter().filter(|element| *element != unwanted.unwrap_or(NULL)))
        })),
        Some(Values),
    ),
    Function(
        "array_replace",
        &[A, E, E],
        Gives::Array(kernel!((array: Elements, old: Nullable<Packed>, new: Nullable<Packed>) -> Elements, {
            replace(array, old.unwrap_or(NULL), new.unwrap_or(NULL))?
        })),
        Some(Values),
    ),
    Function(
        "array_position",
        &[A, E],
        Gives::Position(kernel!((array: Elements, wanted: Nullable<Packed>) -> BigInt, {
            positions(&array, wanted).first().copied()
        })),
        None,
    ),
    Function(
        "array_position",
        &[A, E, N],
        Gives::Position(kernel!((array: Elements, wanted: Nullable<Packed>, start: BigInt) -> BigInt, {
            positions(&array, wanted).into_iter().find(|position| *position >= start)
        })),
        Some(Effect::Failures),
    ),
    Function(
        "array_positions",
        &[A, E],
        Gives::Positions(
            kernel!((array: Elements, wanted: Nullable<Packed>) -> Packed, packed_array(&positions(&array, wanted)).as_slice()),
        ),
        None,
    ),
    Function(
        "@>",
        &[A, A],
        Gives::Boolean(kernel!((array: Elements, wanted: Elements) -> Boolean, {
            count_found(&array, &wanted) == wanted.len()
        })),
        Some(Values),
    ),
    Function(
        "<@",
        &[A, A],
        Gives::Boolean(kernel!((wanted: Elements, array: Elements) -> Boolean, {
            count_found(&array, &wanted) == wanted.len()
        })),
        Some(Values),
    ),
    Function(
        "&&",
        &[A, A],
        Gives::Boolean(kernel!((array: Elements, wanted: Elements) -> Boolean, {
            count_found(&array, &wanted) > 0
        })),
        Some(Values),
    ),
    Function(
        "ANY",
        &[E, T, A],
        Gives::Boolean(kernel!((value: Nullable<Packed>, operator: Text, array: Elements) -> Boolean, {
            quantify(value, operator, &array, true)
        })),
        Some(Values),
    ),
    Function(
        "ALL",
        &[E, T, A],
        Gives::Boolean(kernel!((value: Nullable<Packed>, operator: Text, array: Elements) -> Boolean, {
            quantify(value, operator, &array, false)
        })),
        Some(Values),
    ),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|function| function.0)
}

pub fn bind(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let found = FUNCTIONS.iter().find(|function| function.0 == name && function.1.len() == arguments.len());
    let Some(&Function(name, roles, gives, effect)) = found else { return Err(mismatch(name, &arguments)) };
    let element = element_type(roles, &arguments)?.ok_or_else(|| mismatch(name, &arguments))?;
    let holders = arguments.iter().zip(roles).filter(|(_, role)| matches!(role, Role::Array | Role::Element));
    let element_kind = holders.filter_map(|(argument, _)| argument.kind).max();
    let mut converted = Vec::new();
    for (argument, role) in arguments.into_iter().zip(roles) {
        converted.push(argument.cast(&match role {
            Role::Array => SqlType::array_of(element.clone()),
            Role::Element => element.clone(),
            Role::Count => SqlType::BigInt,
            Role::Text => SqlType::Text,
        })?);
    }
    let is_primitive = element.arrow().is_primitive();
    let (result, kernel) = match gives {
        Gives::AsLibrary => return library::call(name, converted),
        Gives::Extreme(_) if is_primitive => return library::call(name, converted),
        Gives::Array(kernel) => {
            let array = apply(name, SqlType::array_of(element), kernel).changed(effect).to(converted)?;
            return Ok(with_element_kind(array, element_kind));
        }
        Gives::Element(kernel) | Gives::Extreme(kernel) => {
            let element = apply(name, element, kernel).changed(effect).to(converted)?;
            return Ok(with_element_kind(element, element_kind));
        }
        Gives::Boolean(kernel) => (SqlType::Boolean, kernel),
        Gives::Int(kernel) => (SqlType::Int, kernel),
        Gives::Positions(kernel) => (SqlType::array_of(SqlType::BigInt), kernel),
        Gives::Position(kernel) => {
            return Ok(apply(name, SqlType::BigInt, kernel)
                .changed(effect)
                .to(converted)?
                .with_kind(Some(NumberKind::Int)));
        }
    };
    apply(name, result, kernel).changed(effect).to(converted)
}

/// An integer in an array can be of another kind than its type, as a literal is.
fn with_element_kind(value: Typed, kind: Option<NumberKind>) -> Typed {
    let holds_integers = value.ty.element().unwrap_or(&value.ty).is_integer();
    if holds_integers && kind.is_some() { value.with_kind(kind) } else { value }
}

/// `None` if the arguments do not fit their roles.
fn element_type(roles: &[Role], arguments: &[Typed]) -> Result<Option<SqlType>> {
    let mut common = Some(SqlType::Unknown);
    for (role, argument) in roles.iter().zip(arguments).filter(|(_, argument)| argument.ty != SqlType::Unknown) {
        common = match role {
            Role::Array => common.zip(argument.ty.element()).and_then(|(common, own)| common_type(&common, own)),
            Role::Element => common.and_then(|common| common_type(&common, &argument.ty)),
            Role::Count => common.filter(|_| argument.ty.is_integer()),
            Role::Text => common.filter(|_| argument.ty == SqlType::Text),
        };
    }
    for (_, literal) in
        roles.iter().zip(arguments).filter(|(role, argument)| **role == E && argument.ty == SqlType::Unknown)
    {
        if let Some(ty @ SqlType::Decimal { .. }) = &common {
            common = common_type(ty, &literal_beside(literal.clone(), ty)?.ty);
        }
    }
    let stored = common.map(|ty| if ty == SqlType::Unknown { SqlType::Text } else { stored_type(&ty) });
    Ok(stored.filter(|ty| ty.column_type().is_some()))
}

fn slice<'a, 'b>(array: &'a [&'b [u8]], first: i64, last: i64) -> &'a [&'b [u8]] {
    let end = last.clamp(0, array.len() as i64) as usize;
    let start = first.saturating_sub(1).clamp(0, end as i64) as usize;
    &array[start..end]
}

/// An array of arrays has one dimension here, and two in PostgreSQL.
fn upper_bound((length, is_nested): (i32, bool), dimension: i64) -> kernel::Result<Option<i32>> {
    if dimension > 1 && is_nested {
        return Err("an array has one dimension; for an inner array's length, take an element first".to_owned());
    }
    Ok((length > 0 && dimension == 1).then_some(length))
}

fn replace<'a>(array: Vec<&'a [u8]>, old: &[u8], new: &'a [u8]) -> kernel::Result<Vec<&'a [u8]>> {
    if array.iter().filter(|element| **element == old).count() * new.len() > MAX_VALUE_BYTES {
        return Err(too_large());
    }
    Ok(array.into_iter().map(|element| if element == old { new } else { element }).collect())
}

fn positions(array: &[&[u8]], wanted: Option<&[u8]>) -> Vec<i64> {
    (1..).zip(array).filter(|(_, element)| **element == wanted.unwrap_or(NULL)).map(|(position, _)| position).collect()
}

fn packed_array(numbers: &[i64]) -> Vec<u8> {
    let mut out = Vec::new();
    packed::put_nested(&mut out, |out| {
        for number in numbers {
            packed::put_integer(out, *number);
        }
    });
    out
}

fn present<'a>(array: &[&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
    array.iter().copied().filter(|element| *element != NULL)
}

fn count_found(array: &[&[u8]], wanted: &[&[u8]]) -> usize {
    let elements: HashSet<&[u8]> = present(array).collect();
    wanted.iter().filter(|element| elements.contains(**element)).count()
}

/// One comparison with the `decisive` outcome settles it: true for `ANY`, and false for `ALL`.
fn quantify(value: Option<&[u8]>, operator: &str, array: &[&[u8]], decisive: bool) -> Option<bool> {
    let holds: fn(Ordering) -> bool = match operator {
        "=" => Ordering::is_eq,
        "<" => Ordering::is_lt,
        "<=" => Ordering::is_le,
        ">" => Ordering::is_gt,
        ">=" => Ordering::is_ge,
        _ => Ordering::is_ne,
    };
    let mut outcome = Some(!decisive);
    for element in array {
        match value.filter(|_| *element != NULL) {
            Some(value) if holds(value.cmp(element)) == decisive => return Some(decisive),
            Some(_) => {}
            None => outcome = None,
        }
    }
    outcome
}

/// `||` where a side is an array.
pub fn concatenate(left: Typed, right: Typed) -> Result<Typed> {
    let depth = |value: &Typed| std::iter::successors(value.ty.element(), |ty| ty.element()).count();
    let name = match depth(&left).cmp(&depth(&right)) {
        _ if left.ty == SqlType::Unknown || right.ty == SqlType::Unknown => "array_cat",
        Ordering::Equal => "array_cat",
        Ordering::Greater => "array_append",
        Ordering::Less => "array_prepend",
    };
    let is_quoted = |value: &Typed| value.ty == SqlType::Unknown && value.constant_text().is_some();
    let has_quoted = is_quoted(&left) || is_quoted(&right);
    bind(name, vec![left, right]).map_err(|mut problem| {
        if has_quoted {
            problem.hint = "to add one element, write `array_append(array, 'text')` or `array_prepend`".to_owned();
        }
        problem
    })
}

pub fn make_array(elements: Vec<Typed>) -> Result<Typed> {
    if elements.iter().all(|element| element.ty == SqlType::Unknown && element.constant_text().is_none()) {
        return library::call("make_array", elements);
    }
    let elements =
        unified("ARRAY", elements, Scales::Padded)?.into_iter().map(Typed::stored).collect::<Result<Vec<_>>>()?;
    if elements[0].ty.column_type().is_none() {
        return Err(mismatch("ARRAY", &elements[..1]));
    }
    let ty = SqlType::array_of(elements[0].ty.clone());
    let kind = elements[0].kind;
    Ok(with_element_kind(Typed::new(library::call("make_array", elements)?.expr, ty), kind))
}

pub fn join(mut arguments: Vec<Typed>) -> Result<Typed> {
    let is_text = |value: &Typed| matches!(value.ty, SqlType::Text | SqlType::Unknown);
    let is_valid = matches!(&arguments[..], [array, texts @ ..] if array.ty.element().is_some()
        && (1..=2).contains(&texts.len())
        && texts.iter().all(is_text));
    if !is_valid {
        return Err(mismatch("array_to_string", &arguments));
    }
    let mut array = arguments.remove(0);
    while array.ty.element().and_then(SqlType::element).is_some() {
        array = library::call("flatten", vec![array])?;
    }
    let mut operands = vec![array.map_elements("text", Typed::output_text)?];
    arguments.resize(2, Typed::null(SqlType::Text)?);
    for text in arguments {
        operands.push(text.cast(&SqlType::Text)?);
    }
    let kernel = kernel!((texts: TextArray, between: Text, null: Nullable<Text>) -> Text, joined(&texts, between, null)?.as_str());
    apply("array_to_string", SqlType::Text, kernel).to(operands)
}

fn joined(texts: &[Option<&str>], between: &str, null: Option<&str>) -> kernel::Result<String> {
    let texts: Vec<&str> = texts.iter().filter_map(|text| text.or(null)).collect();
    if texts.iter().map(|text| text.len() + between.len()).sum::<usize>() > MAX_VALUE_BYTES {
        return Err(too_large());
    }
    Ok(texts.join(between))
}

/// `value[key]` and `value.key`.
pub fn subscript(value: Typed, key: Typed) -> Result<Typed> {
    match (&value.ty, key.constant_text()) {
        (SqlType::Composite(Type::Struct(fields)), Some(name)) => {
            let names = fields.iter().map(|field| field.name.as_str());
            let unknown = || Problem::new(format!("there is no field `{name}`"), did_you_mean(name, names.clone()));
            let name = Typed::text(&fields[find_name(names.clone(), name).ok_or_else(unknown)?].name);
            library::call("get_field", vec![value, name])
        }
        (SqlType::Composite(Type::Map(_)), Some(name)) => library::call("get_field", vec![value, Typed::text(name)]),
        (SqlType::Composite(Type::Map(_)), None) if matches!(key.ty, SqlType::Text | SqlType::Unknown) => {
            let found = library::call("map_extract", vec![value, key.cast(&SqlType::Text)?])?;
            library::call("array_element", vec![found, Typed::integer(1)])
        }
        // DataFusion counts a negative index from the end.
        (SqlType::Array(element), _) if key.constant_integer().is_some_and(|index| (1..1 << 30).contains(&index)) => {
            let ty = if **element == SqlType::Unknown { SqlType::Text } else { (**element).clone() };
            let kind = value.kind;
            let element = library::call("array_element", vec![value.stored()?, key])?;
            Ok(with_element_kind(Typed::new(element.expr, ty), kind))
        }
        (SqlType::Array(_), _) => bind("array_element", vec![value, key]),
        _ => Err(mismatch("[]", &[value, key])),
    }
}

/// DataFusion's function of this name, with every argument in a column's type.
pub fn of_stored(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    library::call(name, arguments.into_iter().map(Typed::stored).collect::<Result<_>>()?)
}
