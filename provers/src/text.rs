//! Text files as editors save them.

use crate::Error;

/// A line that is not blank, without the space around it.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    number: usize,
    pub(crate) text: &'a str,
}

impl<'a> Line<'a> {
    pub(crate) fn error(self, problem: impl ToString) -> Error {
        Error::Line { line: self.number, problem: problem.to_string() }
    }

    pub(crate) fn number(self) -> usize {
        self.number
    }

    /// What follows a `0x`, if the line starts with one.
    pub(crate) fn after_hex_prefix(self) -> Option<&'a str> {
        self.text.strip_prefix("0x").or_else(|| self.text.strip_prefix("0X"))
    }

    /// The line as hex bytes, with or without `0x`. The library's error would show a digit.
    pub(crate) fn hex(self) -> Result<Vec<u8>, Error> {
        let digits = self.after_hex_prefix().unwrap_or(self.text);
        match digits.chars().position(|digit| !digit.is_ascii_hexdigit()) {
            Some(index) => Err(self.error(format_args!("digit {} is not a hex digit", index + 1))),
            None => hex::decode(digits).map_err(|_| self.error("the number of hex digits is odd")),
        }
    }
}

pub(crate) fn lines(bytes: &[u8]) -> Result<impl Iterator<Item = Line<'_>>, Error> {
    let text = str::from_utf8(bytes).map_err(|error| {
        Error::Mismatch(format!(
            "byte {} is not UTF-8 text; save the file as UTF-8, or name its binary format",
            error.valid_up_to()
        ))
    })?;
    if !text.contains('\n') && text.trim().contains('\r') {
        return Err(Error::Mismatch(
            "the lines end with CR alone; save the file with LF or CRLF".to_owned(),
        ));
    }
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    Ok(lines
        .map(|(text, number)| Line { number, text: text.trim() })
        .filter(|line| !line.text.is_empty()))
}
