//! A parameter's value, from the form in which it was sent to the text that a query takes.

use uuid::Uuid;

use super::datetime::{Date, EPOCH_DAYS, EPOCH_MICROS, Time, Timestamp};
use super::numeric::numeric_text;
use super::types::{PgType, Scalar};
use crate::read::sql::SqlError;
use crate::server::postgres::limits::MAX_HELD_BYTES;
use crate::values::datetime::Interval;
use crate::values::numeric::double_text;

pub fn argument_text(ty: PgType, is_binary: bool, bytes: &[u8]) -> Result<String, SqlError> {
    match (ty, is_binary) {
        (PgType::Scalar(scalar), true) => scalar_text(scalar, bytes),
        (PgType::Array(element), true) => array_text(element, bytes),
        (PgType::Scalar(Scalar::Uuid), false) => uuid_text(utf8(bytes)?),
        (PgType::Array(Scalar::Uuid), false) => uuids_text(utf8(bytes)?),
        (_, false) => utf8(bytes).map(str::to_owned),
    }
}

fn malformed() -> SqlError {
    SqlError::new("22P03", "incorrect binary data format")
}

fn utf8(bytes: &[u8]) -> Result<&str, SqlError> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| SqlError::new("22021", "invalid byte sequence for encoding \"UTF8\""))
}

/// A uuid is compared as text, so it must have its usual spelling. psycopg sends it without hyphens.
fn uuid_text(text: &str) -> Result<String, SqlError> {
    let invalid = |_| SqlError::new("22P02", format!("invalid input syntax for type uuid: \"{text:.60}\""));
    Ok(Uuid::try_parse(text).map_err(invalid)?.to_string())
}

fn uuids_text(array: &str) -> Result<String, SqlError> {
    let is_punctuation = |character: char| matches!(character, '{' | '}' | ',' | '"' | ' ');
    let mut text = String::new();
    for piece in array.split_inclusive(is_punctuation) {
        let element = piece.trim_end_matches(is_punctuation);
        if element.is_empty() || element.eq_ignore_ascii_case("null") {
            text.push_str(piece);
        } else {
            text.push_str(&uuid_text(element)?);
            text.push_str(&piece[element.len()..]);
        }
    }
    Ok(text)
}

fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N], SqlError> {
    bytes.try_into().map_err(|_| malformed())
}

fn take_i32(input: &mut &[u8]) -> Result<i32, SqlError> {
    let bytes = input.split_off(..4).ok_or_else(malformed)?;
    exactly(bytes).map(i32::from_be_bytes)
}

fn scalar_text(scalar: Scalar, bytes: &[u8]) -> Result<String, SqlError> {
    Ok(match scalar {
        Scalar::Bool => (exactly::<1>(bytes)? != [0]).to_string(),
        Scalar::Int2 => i16::from_be_bytes(exactly(bytes)?).to_string(),
        Scalar::Int4 => i32::from_be_bytes(exactly(bytes)?).to_string(),
        Scalar::Int8 => i64::from_be_bytes(exactly(bytes)?).to_string(),
        Scalar::Oid => u32::from_be_bytes(exactly(bytes)?).to_string(),
        Scalar::Float4 => double_text(f64::from(f32::from_be_bytes(exactly(bytes)?))),
        Scalar::Float8 => double_text(f64::from_be_bytes(exactly(bytes)?)),
        Scalar::Numeric => numeric_text(bytes)?,
        Scalar::Text | Scalar::Varchar | Scalar::Bpchar | Scalar::Name => utf8(bytes)?.to_owned(),
        Scalar::Uuid => Uuid::from_bytes(exactly(bytes)?).to_string(),
        Scalar::Bytea => format!("\\x{}", hex::encode(bytes)),
        Scalar::Date => {
            let days = i32::from_be_bytes(exactly(bytes)?);
            Date::new(i64::from(days) + i64::from(EPOCH_DAYS))?.to_string()
        }
        Scalar::Time => Time::new(i64::from_be_bytes(exactly(bytes)?))?.to_string(),
        Scalar::Timestamp | Scalar::Timestamptz => {
            let micros = i64::from_be_bytes(exactly(bytes)?).saturating_add(EPOCH_MICROS);
            Timestamp::new(micros, scalar == Scalar::Timestamptz)?.to_string()
        }
        Scalar::Interval => {
            let (micros, mut rest) = bytes.split_first_chunk::<8>().ok_or_else(malformed)?;
            let days = take_i32(&mut rest)?;
            let months = i32::from_be_bytes(exactly(rest)?);
            Interval { months, days, micros: i64::from_be_bytes(*micros) }.to_string()
        }
        Scalar::Jsonb => match bytes {
            [1, json @ ..] => utf8(json)?.to_owned(),
            _ => return Err(malformed()),
        },
    })
}

fn array_text(element: Scalar, mut input: &[u8]) -> Result<String, SqlError> {
    let dimensions = take_i32(&mut input)?;
    let _has_nulls = take_i32(&mut input)?;
    let oid = take_i32(&mut input)?.cast_unsigned();
    let expected = PgType::Scalar(element).oid();
    if oid != expected {
        return Err(SqlError::new("42804", format!("the array's elements have type {oid} instead of {expected}")));
    }
    let count = match dimensions {
        0 => 0,
        1 => {
            let count = take_i32(&mut input)?;
            let _lower_bound = take_i32(&mut input)?;
            u32::try_from(count).map_err(|_| malformed())?
        }
        ..0 => return Err(malformed()),
        _ => return Err(SqlError::new("0A000", "an array may have only one dimension")),
    };
    let mut text = String::from("{");
    for index in 0..count {
        if index > 0 {
            text.push(',');
        }
        match take_i32(&mut input)? {
            -1 => text.push_str("NULL"),
            length => {
                let length = usize::try_from(length).map_err(|_| malformed())?;
                let bytes = input.split_off(..length).ok_or_else(malformed)?;
                push_quoted(&scalar_text(element, bytes)?, &mut text);
            }
        }
        if text.len() > MAX_HELD_BYTES {
            return Err(SqlError::new("54000", format!("the array's text is over {} MiB", MAX_HELD_BYTES >> 20)));
        }
    }
    if !input.is_empty() {
        return Err(malformed());
    }
    text.push('}');
    Ok(text)
}

fn push_quoted(element: &str, text: &mut String) {
    text.push('"');
    for character in element.chars() {
        if matches!(character, '"' | '\\') {
            text.push('\\');
        }
        text.push(character);
    }
    text.push('"');
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    const BARE_UUID: &str = "A0EEBC999C0B4EF8BB6D6BB9BD380A11";
    /// Oids, binary values, and their texts.
    const CASES: [(u32, &str, &str); 14] = [
        (16, "01", "true"),
        (21, "fffe", "-2"),
        (20, "0000000100000000", "4294967296"),
        (26, "ffffffff", "4294967295"),
        (700, "3fc00000", "1.5"),
        (701, "fff0000000000000", "-Infinity"),
        (2950, BARE_UUID, UUID),
        (1082, "ffffffff", "1999-12-31"),
        (1083, "00000000000f4241", "00:00:01.000001"),
        (1114, "0000000000000000", "2000-01-01 00:00:00"),
        (1184, "fffffffffff85ee0", "1999-12-31 23:59:59.5+00"),
        (1186, "00000000000f4240 00000002 0000000d", "1 year 1 mon 2 days 00:00:01"),
        (1007, "00000000 00000000 00000017", "{}"),
        (1001, "00000001 00000001 00000011 00000002 00000001 00000001ff ffffffff", r#"{"\\xff",NULL}"#),
    ];

    fn bytes(digits: &str) -> Vec<u8> {
        hex::decode(digits.replace(' ', "")).unwrap()
    }

    fn read(oid: u32, is_binary: bool, bytes: &[u8]) -> Result<String, &'static str> {
        argument_text(PgType::with_oid(oid).unwrap(), is_binary, bytes).map_err(|error| error.code)
    }

    #[test]
    fn binary_values_become_text() {
        for (oid, binary, text) in CASES {
            assert_eq!(read(oid, true, &bytes(binary)).unwrap(), text);
        }
    }

    #[test]
    fn a_value_of_another_length_is_refused() {
        for (oid, binary, _) in CASES {
            let mut value = bytes(binary);
            for length in 0..value.len() {
                assert_eq!(read(oid, true, &value[..length]), Err("22P03"), "{length} bytes of {binary}");
            }
            value.push(0);
            assert_eq!(read(oid, true, &value), Err("22P03"), "{binary}");
        }
    }

    #[test]
    fn values_that_we_cannot_hold_are_refused() {
        let cases = [
            (25, "ff", "22021"),
            (25, "6100", "22021"),
            (1082, "7fffffff", "22008"),
            (1083, "ffffffffffffffff", "22008"),
            (1184, "7fffffffffffffff", "22008"),
            (1184, "8000000000000000", "22008"),
            (1007, "00000002 00000000 00000017", "0A000"),
            (1007, "00000000 00000000 00000019", "42804"),
        ];
        for (oid, binary, code) in cases {
            assert_eq!(read(oid, true, &bytes(binary)), Err(code), "{binary}");
        }
    }

    #[test]
    fn a_uuid_gets_its_usual_spelling() {
        assert_eq!(read(2950, false, BARE_UUID.as_bytes()).unwrap(), UUID);
        let array = format!("{{{BARE_UUID},NULL}}");
        assert_eq!(read(2951, false, array.as_bytes()).unwrap(), format!("{{{UUID},NULL}}"));
        assert_eq!(read(2950, false, b"nine"), Err("22P02"));
    }
}
