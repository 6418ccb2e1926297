//! Avro's binary encoding, read by the writer's schema.

use crate::format::Malformed;
use crate::format::datum::{Allowance, Datum, cut_short, utf8};
use crate::format::flat::{FieldNames, FlatField, FlatFields, MAX_VARINT_BYTES, take_varint};
use crate::format::shape::{Meaning, Shape, Shapes};

type Result<T> = std::result::Result<T, Malformed>;

pub fn read<'a>(shapes: &'a Shapes, bytes: &'a [u8]) -> Result<Datum<'a>> {
    // Confluent's serializers write a schema of just `bytes` with no length.
    match shapes.all[shapes.root] {
        (Shape::Bytes, Meaning::ScaledDecimal) => return big_decimal(bytes),
        (Shape::Bytes, meaning) => return Ok(meaning.apply(Datum::Bytes(bytes.into()))),
        _ => {}
    }
    let mut reader = Reader { shapes, rest: bytes, allowance: Allowance::for_record() };
    let datum = reader.datum(shapes.root, 0)?;
    match reader.rest.len() {
        0 => Ok(datum),
        extra => Err(Malformed(format!("{extra} bytes follow its end"))),
    }
}

/// See [`flat`](crate::format::flat).
#[inline]
pub fn read_flat<'a>(shapes: &'a Shapes, mut rest: &'a [u8], values: &mut FlatFields<'a>) -> Option<&'a FieldNames> {
    let (Shape::Record(names, fields), Meaning::Plain) = &shapes.all[shapes.root] else { return None };
    let count = |rest: &mut &[u8]| usize::try_from(take_long(rest)?).ok();
    for &field in fields {
        let mut field = &shapes.all[field];
        if let (Shape::Union(branches), _) = field {
            field = &shapes.all[*branches.get(count(&mut rest)?)?];
        }
        values.push(match field {
            (Shape::Int | Shape::Long, meaning) => FlatField::Integer(take_long(&mut rest)?, meaning),
            (Shape::Text, Meaning::Plain) => {
                let length = count(&mut rest)?;
                FlatField::text(rest.split_off(..length)?)?
            }
            (Shape::Null, Meaning::Plain) => FlatField::Null,
            (Shape::Boolean, Meaning::Plain) => {
                FlatField::Boolean(*rest.split_off_first().filter(|byte| **byte <= 1)? == 1)
            }
            (Shape::Double, Meaning::Plain) => {
                FlatField::Double(f64::from_le_bytes(rest.split_off(..size_of::<f64>())?.try_into().ok()?))
            }
            (Shape::Enum(symbols), Meaning::Plain) => FlatField::Text(symbols.get(count(&mut rest)?)?.as_bytes()),
            (Shape::Bytes, meaning @ (Meaning::Plain | Meaning::Decimal { .. })) => {
                let length = count(&mut rest)?;
                FlatField::Bytes(rest.split_off(..length)?, meaning)
            }
            _ => return None,
        });
    }
    rest.is_empty().then_some(names)
}

/// A zigzag varint.
#[inline(always)]
pub fn long(rest: &mut &[u8]) -> Result<i64> {
    let length = rest.len();
    take_long(rest).ok_or_else(|| match length {
        ..MAX_VARINT_BYTES => cut_short(),
        _ => Malformed("a number has more than 64 bits".to_owned()),
    })
}

#[inline(always)]
fn take_long(rest: &mut &[u8]) -> Option<i64> {
    let bits = take_varint(rest)?;
    Some((bits >> 1) as i64 ^ -((bits & 1) as i64))
}

/// Its bytes hold two values in Avro's own encoding: the digits as `bytes`, and the scale as an `int`.
fn big_decimal(mut rest: &[u8]) -> Result<Datum<'_>> {
    let malformed = || Malformed("a big-decimal is not its digits and then its scale".to_owned());
    let length = usize::try_from(long(&mut rest)?).map_err(|_| malformed())?;
    let digits = rest.split_off(..length).ok_or_else(malformed)?;
    let scale = i32::try_from(long(&mut rest)?).map_err(|_| malformed())?;
    if rest.is_empty() { Ok(Datum::Decimal(digits.into(), scale)) } else { Err(malformed()) }
}

struct Reader<'a> {
    shapes: &'a Shapes,
    rest: &'a [u8],
    allowance: Allowance,
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(cut_short)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| cut_short())
    }

    #[inline]
    fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = long(&mut self.rest)?.try_into().map_err(|_| Malformed("a length is negative".to_owned()))?;
        self.take(length)
    }

    #[inline]
    fn text(&mut self) -> Result<&'a str> {
        utf8(self.bytes()?)
    }

    fn one_of<T>(&mut self, choices: &'a [T]) -> Result<&'a T> {
        let index = long(&mut self.rest)?;
        let chosen = usize::try_from(index).ok().and_then(|index| choices.get(index));
        chosen.ok_or_else(|| Malformed(format!("an enum or union has no choice {index}")))
    }

    fn blocks<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let count = long(&mut self.rest)?;
            if count == 0 {
                return Ok(items);
            }
            if count < 0 {
                // The block's size in bytes follows, which is of use only for skipping it.
                long(&mut self.rest)?;
            }
            for _ in 0..count.unsigned_abs() {
                items.push(item(self)?);
            }
        }
    }

    /// Adds the commonest types straight to `values`. Returning them would cost more than reading them.
    #[inline]
    fn field(&mut self, id: usize, depth: usize, values: &mut Vec<Datum<'a>>) -> Result<()> {
        match self.shapes.all[id] {
            (Shape::Int | Shape::Long, Meaning::Plain) => values.push(Datum::Integer(long(&mut self.rest)?.into())),
            (Shape::Text, Meaning::Plain) => values.push(Datum::Text(self.text()?.into())),
            _ => return self.datum(id, depth).map(|datum| values.push(datum)),
        }
        self.allowance.spend(depth)
    }

    fn datum(&mut self, id: usize, depth: usize) -> Result<Datum<'a>> {
        self.allowance.spend(depth)?;
        let (shape, meaning) = &self.shapes.all[id];
        let datum = match shape {
            Shape::Null => Datum::Null,
            Shape::Boolean => match self.array()? {
                [byte @ 0..=1] => Datum::Boolean(byte == 1),
                [byte] => return Err(Malformed(format!("a boolean is {byte}"))),
            },
            Shape::Int | Shape::Long => Datum::Integer(long(&mut self.rest)?.into()),
            Shape::Float => Datum::of_float(f32::from_le_bytes(self.array()?)),
            Shape::Double => Datum::Double(f64::from_le_bytes(self.array()?)),
            Shape::Text => Datum::Text(self.text()?.into()),
            Shape::Bytes if matches!(meaning, Meaning::ScaledDecimal) => big_decimal(self.bytes()?)?,
            Shape::Bytes => Datum::Bytes(self.bytes()?.into()),
            Shape::Fixed(size) => Datum::Bytes(self.take(*size)?.into()),
            Shape::Enum(symbols) => Datum::Text(self.one_of(symbols)?.into()),
            Shape::Union(branches) => {
                let branch = *self.one_of(branches)?;
                return self.datum(branch, depth + 1);
            }
            Shape::Array(element) => Datum::Array(self.blocks(|reader| reader.datum(*element, depth + 1))?),
            Shape::Map(value) => {
                Datum::Map(self.blocks(|reader| Ok((reader.text()?.into(), reader.datum(*value, depth + 1)?)))?)
            }
            Shape::Record(names, fields) => {
                let mut values = Vec::with_capacity(fields.len());
                for &field in fields {
                    self.field(field, depth + 1, &mut values)?;
                }
                Datum::Record(names, values)
            }
        };
        Ok(meaning.apply(datum))
    }
}
