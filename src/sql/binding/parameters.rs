//! The types by which a kernel declares its arguments and its result, and how each is read from Arrow.

use std::marker::PhantomData;
use std::rc::Rc;
use std::str::FromStr;

use arrow::array::{
    Array, AsArray, BinaryArray, BooleanArray, LargeBinaryArray, LargeStringArray, ListArray, StringArray,
};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};

use super::kernel::{Operand, Parameter, Result};
use super::sql_type::SqlType;
use crate::row::{ColumnPacker, interval_of, packed};
pub use crate::values::datetime::Interval;
pub use crate::values::numeric::Numeric;
use crate::values::pattern::Pattern;

pub struct Boolean;
pub struct Int;
pub struct BigInt;
pub struct Double;
/// Its digits. As an argument, it comes with its scale.
pub struct Decimal;
pub struct Text;
pub struct Bytes;
/// A document's text.
pub struct Json;
pub struct Date;
pub struct Time;
pub struct Timestamp;
pub struct LocalTimestamp;
pub struct TextArray;
/// A value of any column's type, packed. Packed values compare as SQL's do.
pub struct Packed;
/// An array's elements, packed.
pub struct Elements;
/// How many elements an array has, and whether they are arrays too.
pub struct Length;
/// The source of a regular expression.
pub struct Regex;
/// Text that names a `T`, such as a unit or a zone.
pub struct Parsed<T>(PhantomData<T>);
pub struct Nullable<P>(PhantomData<P>);

macro_rules! primitive_parameter {
    ($name:ident, $arrow:ty, $native:ty) => {
        impl Parameter for $name {
            type Reader<'a> = &'a [$native];
            type Value<'a> = $native;

            fn sql_type() -> SqlType {
                SqlType::$name
            }

            fn reader(operand: &Operand) -> Result<&[$native]> {
                Ok(operand.array.as_primitive::<$arrow>().values())
            }

            #[inline]
            fn get(reader: &&[$native], index: usize) -> Result<$native> {
                Ok(reader[index])
            }
        }
    };
}

primitive_parameter!(Int, Int32Type, i32);
primitive_parameter!(BigInt, Int64Type, i64);
primitive_parameter!(Double, Float64Type, f64);
primitive_parameter!(Date, Date32Type, i32);
primitive_parameter!(Time, Time64MicrosecondType, i64);
primitive_parameter!(Timestamp, TimestampMicrosecondType, i64);
primitive_parameter!(LocalTimestamp, TimestampMicrosecondType, i64);

/// A parameter of no one type is `Unknown`. Such a kernel is applied by a function's own rule, and not as an overload.
macro_rules! parameter {
    (
        $name:ty, $sql_type:expr,
        |$operand:ident| -> $reader_type:ty $make:block,
        |$reader:ident, $index:ident| -> $value:ty $get:block
    ) => {
        impl Parameter for $name {
            type Reader<'a> = $reader_type;
            type Value<'a> = $value;

            fn sql_type() -> SqlType {
                $sql_type
            }

            fn reader($operand: &Operand) -> Result<Self::Reader<'_>> {
                Ok($make)
            }

            #[inline]
            fn get<'a>($reader: &'a Self::Reader<'_>, $index: usize) -> Result<Self::Value<'a>> {
                Ok($get)
            }
        }
    };
}

parameter!(Boolean, SqlType::Boolean, |operand| -> &'a BooleanArray { operand.array.as_boolean() }, |array,
                                                                                                     index|
 -> bool {
    array.value(index)
});
parameter!(Text, SqlType::Text, |operand| -> &'a StringArray { operand.array.as_string() }, |array,
                                                                                             index|
 -> &'a str {
    array.value(index)
});
parameter!(Json, SqlType::Json, |operand| -> &'a LargeStringArray { operand.array.as_string() }, |array,
                                                                                                  index|
 -> &'a str {
    array.value(index)
});
parameter!(Bytes, SqlType::Bytes, |operand| -> &'a BinaryArray { operand.array.as_binary() }, |array,
                                                                                               index|
 -> &'a [u8] {
    array.value(index)
});
parameter!(Numeric, SqlType::Numeric, |operand| -> &'a LargeBinaryArray { operand.array.as_binary() }, |array,
                                                                                                        index|
 -> Numeric {
    Numeric::decode(array.value(index))
});
parameter!(
    Decimal,
    SqlType::Unknown,
    |operand| -> (&'a [i128], u8) {
        let array = operand.array.as_primitive::<Decimal128Type>();
        (array.values(), array.scale() as u8)
    },
    |reader, index| -> (i128, u8) { (reader.0[index], reader.1) }
);
parameter!(
    Interval,
    SqlType::Interval,
    |operand| -> &'a [IntervalMonthDayNano] { operand.array.as_primitive::<IntervalMonthDayNanoType>().values() },
    |values, index| -> Interval { interval_of(values[index]) }
);
parameter!(Length, SqlType::Unknown, |operand| -> &'a ListArray { operand.array.as_list() }, |arrays,
                                                                                              index|
 -> (i32, bool) {
    (arrays.value_length(index), matches!(arrays.value_type(), DataType::List(_)))
});
parameter!(
    TextArray,
    SqlType::array_of(SqlType::Text),
    |operand| -> &'a ListArray { operand.array.as_list() },
    |arrays, index| -> Vec<Option<&'a str>> {
        let texts = arrays.values().as_string::<i32>();
        let places = arrays.value_offsets()[index] as usize..arrays.value_offsets()[index + 1] as usize;
        places.map(|place| texts.is_valid(place).then(|| texts.value(place))).collect()
    }
);
parameter!(
    Regex,
    SqlType::Text,
    |operand| -> &'a StringArray {
        if let Some(source) = constant_text(operand) {
            Pattern::get(source, "")?;
        }
        operand.array.as_string()
    },
    |array, index| -> &'a str { array.value(index) }
);
parameter!(Packed, SqlType::Unknown, |operand| -> PackedColumn { PackedColumn::new(operand) }, |column,
                                                                                                index|
 -> &'a [u8] {
    column.value(index)
});
parameter!(Elements, SqlType::Unknown, |operand| -> PackedColumn { PackedColumn::new(operand) }, |column,
                                                                                                  index|
 -> Vec<&'a [u8]> {
    column.elements(index)
});

fn constant_text(operand: &Operand) -> Option<&str> {
    let is_text = operand.is_constant && !operand.is_null(0) && *operand.array.data_type() == DataType::Utf8;
    is_text.then(|| operand.array.as_string::<i32>().value(0))
}

pub struct PackedColumn {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl PackedColumn {
    fn new(operand: &Operand) -> Self {
        let packer = ColumnPacker::new(&operand.array);
        let mut column = Self { bytes: Vec::new(), starts: vec![0] };
        for index in 0..operand.array.len() {
            packer.put(index, &mut column.bytes);
            column.starts.push(column.bytes.len());
        }
        column
    }

    fn value(&self, index: usize) -> &[u8] {
        &self.bytes[self.starts[index]..self.starts[index + 1]]
    }

    fn elements(&self, index: usize) -> Vec<&[u8]> {
        let Ok(packed::Value::Nested(mut rest)) = packed::take(&mut self.value(index)) else { return Vec::new() };
        std::iter::from_fn(|| packed::take_packed(&mut rest).ok()).collect()
    }
}

impl<T: FromStr<Err = String> + 'static> Parameter for Parsed<T> {
    /// A constant is parsed once.
    type Reader<'a> = (&'a StringArray, Option<Rc<T>>);
    type Value<'a> = Rc<T>;

    fn sql_type() -> SqlType {
        SqlType::Text
    }

    fn reader(operand: &Operand) -> Result<Self::Reader<'_>> {
        let constant = constant_text(operand).map(str::parse).transpose()?;
        Ok((operand.array.as_string(), constant.map(Rc::new)))
    }

    #[inline]
    fn get((texts, constant): &Self::Reader<'_>, index: usize) -> Result<Rc<T>> {
        match constant {
            Some(constant) => Ok(constant.clone()),
            None => texts.value(index).parse().map(Rc::new),
        }
    }
}

impl<P: Parameter> Parameter for Nullable<P> {
    const TAKES_NULL: bool = true;
    type Reader<'a> = (&'a Operand, P::Reader<'a>);
    type Value<'a> = Option<P::Value<'a>>;

    fn sql_type() -> SqlType {
        P::sql_type()
    }

    fn reader(operand: &Operand) -> Result<Self::Reader<'_>> {
        Ok((operand, P::reader(operand)?))
    }

    #[inline]
    fn get<'a>((operand, reader): &'a Self::Reader<'_>, index: usize) -> Result<Self::Value<'a>> {
        if operand.is_null(index) { Ok(None) } else { P::get(reader, index).map(Some) }
    }
}
