//! A token, as a flag gives it.

/// One that comes from a file often ends in a newline, which no header can hold.
pub fn parse_token(given: &str) -> Result<String, &'static str> {
    let token = given.trim();
    if token.is_empty() { Err("it is empty") } else { Ok(token.to_owned()) }
}
