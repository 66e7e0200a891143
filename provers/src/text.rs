//! Text files as editors save them.

use crate::Error;

/// A line that is not blank, without the space around it.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    number: usize,
    pub(crate) text: &'a str,
}

impl Line<'_> {
    pub(crate) fn error(self, problem: impl ToString) -> Error {
        Error::Line { line: self.number, problem: problem.to_string() }
    }

    pub(crate) fn number(self) -> usize {
        self.number
    }

    /// The line as hex bytes, with or without `0x`. The library's error would show a digit.
    pub(crate) fn hex(self) -> Result<Vec<u8>, Error> {
        let digits = after_hex_prefix(self.text).unwrap_or(self.text);
        match digits.chars().position(|digit| !digit.is_ascii_hexdigit()) {
            Some(index) => Err(self.error(format_args!("digit {} is not a hex digit", index + 1))),
            None => hex::decode(digits).map_err(|_| self.error("the number of hex digits is odd")),
        }
    }
}

/// What follows a `0x`, if the text starts with one.
pub(crate) fn after_hex_prefix(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// What follows a byte-order mark and white space.
pub(crate) fn trim_start(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start()
}

/// The text, without a byte-order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<&str, Error> {
    let text = str::from_utf8(bytes).map_err(|error| {
        Error::Mismatch(format!(
            "byte {} is not UTF-8 text; save the file as UTF-8, or name its binary format",
            error.valid_up_to()
        ))
    })?;
    Ok(text.trim_start_matches('\u{feff}'))
}

pub(crate) fn lines(bytes: &[u8]) -> Result<impl Iterator<Item = Line<'_>> + Clone, Error> {
    let text = decode(bytes)?;
    if !text.contains('\n') && text.trim().contains('\r') {
        return Err(Error::Mismatch(
            "the lines end with CR alone; save the file with LF or CRLF".to_owned(),
        ));
    }
    let lines = text.lines().zip(1..);
    Ok(lines
        .map(|(text, number)| Line { number, text: text.trim() })
        .filter(|line| !line.text.is_empty()))
}

/// Says where JSON stops being what was `expected`. The library's message would show a value.
pub(crate) fn json_error(error: &serde_json::Error, expected: &str) -> Error {
    let problem = match error.is_eof() {
        true => format!("expected {expected}, but the file ends before that is complete"),
        false => {
            format!("expected {expected}, but found something else at column {}", error.column())
        }
    };
    Error::Line { line: error.line(), problem }
}

/// The strings of the JSON array at `key`, each with the number of its line in `source`. The library
/// keeps no positions, so they are searched for, in one pass.
pub(crate) fn find_lines<'a>(
    mut source: &str,
    key: &str,
    strings: impl Iterator<Item = &'a str>,
) -> Vec<Line<'a>> {
    let mut number = 1;
    let mut advance = |text: &str| {
        // A key that is written with escapes is not found. Its strings then get the first line.
        let (before, after) = source.split_once(text).unwrap_or_default();
        number += before.matches('\n').count();
        source = after;
        number
    };
    advance(&format!("\"{key}\""));
    strings.map(|text| Line { number: advance(text), text: text.trim() }).collect()
}
