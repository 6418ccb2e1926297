//! Bytes to and from text.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::common::{R, check_size, quoted};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
/// They make a line of 76 characters.
const BASE64_LINE_BYTES: usize = 57;
const SPACES: [char; 4] = [' ', '\t', '\n', '\r'];

enum Format {
    Hex,
    Base64 { has_lines: bool },
    Escape,
}

impl Format {
    fn named(name: &str) -> R<Self> {
        let formats = [
            ("hex", Self::Hex),
            ("base64", Self::Base64 { has_lines: true }),
            ("base64pad", Self::Base64 { has_lines: false }),
            ("escape", Self::Escape),
        ];
        let found = formats.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let unknown = || format!("{} is not an encoding: write 'hex', 'base64' or 'escape'", quoted(name));
        found.map(|(_, format)| format).ok_or_else(unknown)
    }
}

pub fn parse_bytes(text: &str) -> R<Vec<u8>> {
    text.strip_prefix("\\x").map_or_else(|| from_escape(text), from_hex)
}

pub fn bytes_text(bytes: &[u8]) -> String {
    format!("\\x{}", hex::encode(bytes))
}

pub fn encode(bytes: &[u8], format: &str) -> R<String> {
    match Format::named(format)? {
        Format::Hex => check_size(bytes.len() * 2).map(|()| hex::encode(bytes)),
        Format::Base64 { has_lines } => to_base64(bytes, has_lines),
        Format::Escape => to_escape(bytes),
    }
}

pub fn decode(text: &str, format: &str) -> R<Vec<u8>> {
    match Format::named(format)? {
        Format::Hex => from_hex(text),
        Format::Base64 { .. } => {
            let decoded = BASE64.decode(text).or_else(|_| BASE64.decode(text.replace(SPACES, "")));
            decoded.map_err(|_| format!("{} is not base64", quoted(text)))
        }
        Format::Escape => from_escape(text),
    }
}

fn to_base64(bytes: &[u8], has_lines: bool) -> R<String> {
    let breaks = if has_lines { bytes.len() / BASE64_LINE_BYTES } else { 0 };
    let size = bytes.len().div_ceil(3) * 4 + breaks;
    check_size(size)?;
    let mut text = String::with_capacity(size);
    for line in bytes.chunks(BASE64_LINE_BYTES) {
        BASE64.encode_string(line, &mut text);
        if has_lines && line.len() == BASE64_LINE_BYTES {
            text.push('\n');
        }
    }
    Ok(text)
}

/// Spaces may stand between bytes, but not within one.
fn from_hex(text: &str) -> R<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len() / 2);
    for digits in text.split(SPACES) {
        let start = bytes.len();
        bytes.resize(start + digits.len() / 2, 0);
        hex::decode_to_slice(digits, &mut bytes[start..])
            .map_err(|_| format!("{} is not pairs of hexadecimal digits", quoted(text)))?;
    }
    Ok(bytes)
}

fn to_escape(bytes: &[u8]) -> R<String> {
    let width = |byte: &u8| match byte {
        0 | 0x80.. => 4,
        b'\\' => 2,
        _ => 1,
    };
    let size = bytes.iter().map(width).sum();
    check_size(size)?;
    let mut text = String::with_capacity(size);
    for &byte in bytes {
        match byte {
            0 | 0x80.. => {
                text.push('\\');
                text.extend([6, 3, 0].map(|shift| char::from(b'0' + ((byte >> shift) & 7))));
            }
            b'\\' => text.push_str("\\\\"),
            _ => text.push(byte.into()),
        }
    }
    Ok(text)
}

fn from_escape(text: &str) -> R<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    loop {
        let (byte, width) = match *rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), 4)
            }
            [b'\\', ..] => return Err(format!("{} is not bytes: write a backslash as \\\\", quoted(text))),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[width..];
    }
}
