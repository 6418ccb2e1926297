//! Single messages, to and from bytes. Those that most queries get are written by hand, to spare allocations.

use std::borrow::Cow;

use bytes::{BufMut, BytesMut};
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message, ProtocolVersion};

use super::values::{Formats, PgType, type_modifier};
use crate::read::sql::{ResultColumn, SqlError};

/// `frame` is one whole message.
pub fn decode<M: Message>(mut frame: BytesMut) -> Result<M, SqlError> {
    match M::decode(&mut frame, &DecodeContext::new(ProtocolVersion::PROTOCOL3_0)) {
        Ok(Some(message)) => Ok(message),
        Ok(None) => Err(SqlError::new("08P01", "the message is cut short")),
        Err(error) => Err(SqlError::new("08P01", format!("invalid message: {error}"))),
    }
}

/// Checks the `count` strings that a message starts with, since pgwire mends bad ones without a word.
pub fn check_strings(frame: &[u8], count: usize) -> Result<(), SqlError> {
    let mut strings = frame[5..].split_inclusive(|&byte| byte == 0);
    for _ in 0..count {
        let Some([string @ .., 0]) = strings.next() else {
            return Err(SqlError::new("08P01", "invalid string in message"));
        };
        if str::from_utf8(string).is_err() {
            return Err(SqlError::new("22021", "invalid byte sequence for encoding \"UTF8\""));
        }
    }
    Ok(())
}

pub fn put(message: &impl Message, out: &mut BytesMut) {
    let start = out.len();
    if let Err(error) = message.encode(out) {
        out.truncate(start);
        tracing::error!("could not write a message to a PostgreSQL client: {error}");
    }
}

/// A NUL would end a message's string early.
fn without_nul(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

fn error_fields(severity: &str, error: &SqlError) -> Vec<(u8, String)> {
    let mut fields = vec![
        (b'S', severity.to_owned()),
        (b'V', severity.to_owned()),
        (b'C', error.code.to_owned()),
        (b'M', without_nul(&error.message).into_owned()),
    ];
    fields.extend(error.hint.as_deref().map(|hint| (b'H', without_nul(hint).into_owned())));
    fields.extend(error.position.map(|position| (b'P', position.to_string())));
    fields
}

pub fn put_error(severity: &str, error: &SqlError, out: &mut BytesMut) {
    put(&ErrorResponse::new(error_fields(severity, error)), out);
}

pub fn put_warning(warning: &SqlError, out: &mut BytesMut) {
    put(&NoticeResponse::new(error_fields("WARNING", warning)), out);
}

pub fn with_hint(error: SqlError, hint: &str) -> SqlError {
    SqlError { hint: Some(hint.to_owned()), ..error }
}

fn put_framed(kind: u8, out: &mut BytesMut, put_body: impl FnOnce(&mut BytesMut)) {
    out.put_u8(kind);
    let start = out.len();
    out.put_i32(0);
    put_body(out);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

pub fn put_command_complete(tag: &str, rows: Option<u64>, out: &mut BytesMut) {
    put_framed(b'C', out, |out| {
        out.put_slice(tag.as_bytes());
        if let Some(rows) = rows {
            out.put_u8(b' ');
            out.put_slice(itoa::Buffer::new().format(rows).as_bytes());
        }
        out.put_u8(0);
    });
}

pub fn put_row_description(columns: &[ResultColumn], formats: &Formats, out: &mut BytesMut) {
    put_framed(b'T', out, |out| {
        out.put_i16(columns.len() as i16);
        for (index, column) in columns.iter().enumerate() {
            let ty = PgType::of(&column.ty);
            out.put_slice(without_nul(&column.name).as_bytes());
            out.put_u8(0);
            // The table's oid and the column's number, which are not known.
            out.put_u32(0);
            out.put_i16(0);
            out.put_u32(ty.oid());
            out.put_i16(ty.size());
            out.put_i32(type_modifier(&column.ty));
            out.put_i16(formats.is_binary(index).into());
        }
    });
}

#[cfg(test)]
mod tests {
    use pgwire::messages::data::{FieldDescription, RowDescription};
    use pgwire::messages::response::CommandComplete;

    use super::*;
    use crate::sql::SqlType;

    #[test]
    fn pgwire_reads_the_messages_written_by_hand() {
        let mut out = BytesMut::new();
        put_command_complete("SELECT", Some(12), &mut out);
        assert_eq!(decode::<CommandComplete>(out.split()).unwrap().tag, "SELECT 12");

        put_row_description(&[ResultColumn { name: "a\0".to_owned(), ty: SqlType::Int }], &Formats::binary(), &mut out);
        let field = FieldDescription::new("a\u{fffd}".to_owned(), 0, 0, 23, 4, -1, 1);
        assert_eq!(decode::<RowDescription>(out).unwrap().fields, [field]);
    }

    #[test]
    fn a_string_must_end_and_be_utf8() {
        let code = |frame: &[u8], count| check_strings(frame, count).err().map(|error| error.code);
        assert_eq!(code(b"P....\0a\0\xff", 2), None);
        assert_eq!(code(b"P....\0a", 2), Some("08P01"));
        assert_eq!(code(b"Q....", 1), Some("08P01"));
        assert_eq!(code(b"Q....\xff\0", 1), Some("22021"));
    }
}
