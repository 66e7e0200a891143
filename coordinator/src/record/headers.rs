//! What a job's record takes from the headers of its call. All of it is the caller's text.

use std::time::Duration;

use tonic::metadata::MetadataMap;

/// A `traceparent` has 55 characters, and a UUID 36.
const LONGEST_HEADER: usize = 128;

/// The ids by which a caller, or a proxy on its way, knows a call.
pub(crate) struct TraceHeaders {
    pub(crate) traceparent: Option<String>,
    pub(crate) request_id: Option<String>,
}

impl TraceHeaders {
    pub(crate) fn of(headers: &MetadataMap) -> Self {
        let [traceparent, request_id] = ["traceparent", "x-request-id"].map(|name| {
            let text = String::from_utf8_lossy(headers.get(name)?.as_encoded_bytes());
            Some(shorten(&text, LONGEST_HEADER))
        });
        Self { traceparent, request_id }
    }
}

/// The text, or else at most its first `bytes` and three dots.
pub(super) fn shorten(text: &str, bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(bytes)];
    if start.len() < text.len() { format!("{start}...") } else { text.to_owned() }
}

/// The call's `grpc-timeout`, which is a number and a unit. tonic enforces it, but does not show it.
pub(super) fn timeout(headers: &MetadataMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (number, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(number.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_read_as_tonic_writes_it() {
        for seconds in [0.0625, 1.5, 500.0, 2e5, 6e8, 36e9] {
            let (mut request, sent) = (tonic::Request::new(()), Duration::from_secs_f64(seconds));
            request.set_timeout(sent);
            assert_eq!(timeout(request.metadata()), Some(sent));
        }
        for text in ["", "S", "5", "5s", "-5S", "99999999999999999999H"] {
            let mut headers = MetadataMap::new();
            headers.insert("grpc-timeout", text.parse().unwrap());
            assert_eq!(timeout(&headers), None, "{text}");
        }
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!([2, 3].map(|bytes| shorten("aé", bytes)), ["a...", "aé"]);
    }
}
