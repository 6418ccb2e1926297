//! The quick way for an Avro or Protobuf record whose fields are all single values. It allocates nothing.
//!
//! It accepts nothing that the general readers refuse. Where it gives up, they read the record, or say what is wrong.

use std::sync::Arc;

use smallvec::SmallVec;

use super::datum::{Datum, FieldName};
use super::shape::Meaning;

/// In the order of the schema's fields.
pub type FlatFields<'a> = SmallVec<[FlatField<'a>; 16]>;
pub type FieldNames = Arc<[FieldName]>;

#[derive(Clone, Copy)]
pub enum FlatField<'a> {
    Null,
    Boolean(bool),
    Integer(i64, &'a Meaning),
    Double(f64),
    /// It is UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8], &'a Meaning),
}

impl<'a> FlatField<'a> {
    #[inline]
    pub fn text(bytes: &'a [u8]) -> Option<Self> {
        (bytes.is_ascii() || str::from_utf8(bytes).is_ok()).then_some(Self::Text(bytes))
    }

    pub fn to_datum(self) -> Datum<'a> {
        match self {
            Self::Null => Datum::Null,
            Self::Boolean(value) => Datum::Boolean(value),
            Self::Integer(value, meaning) => meaning.apply(Datum::Integer(value.into())),
            Self::Double(value) => Datum::Double(value),
            Self::Text(text) => Datum::Text(String::from_utf8_lossy(text)),
            Self::Bytes(bytes, meaning) => meaning.apply(Datum::Bytes(bytes.into())),
        }
    }
}

pub const MAX_VARINT_BYTES: usize = 10;

/// `None` if it is cut short, or has more than 64 bits.
#[inline(always)]
pub fn take_varint(rest: &mut &[u8]) -> Option<u64> {
    let mut bits = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        if shift == 63 && byte > 1 {
            break;
        }
        bits |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(bits);
        }
    }
    None
}
