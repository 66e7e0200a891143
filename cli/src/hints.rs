//! What to type next. The libraries know no flags, so their errors get that advice here.

use bucketworks_client::{EngineError, Error, InputError, Reason};
use clap::error::{ContextKind, ContextValue};

fn hint(cause: &(dyn std::error::Error + 'static)) -> Option<&'static str> {
    if let Some(EngineError::Unavailable(_)) = cause.downcast_ref() {
        return Some("try `--backend auto`");
    }
    if let Some(InputError::UnknownGroup(_)) = cause.downcast_ref() {
        return Some("`bucketworks groups` lists them");
    }
    match cause.downcast_ref() {
        Some(Error::Failed(failure)) if failure.reason == Reason::NameTaken => {
            Some("`--replace` moves it")
        }
        _ => None,
    }
}

/// An error with its causes and its advice, on one line.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    let message = format!("{error:#}");
    // A coordinator of an earlier release gives the advice itself.
    match error.chain().find_map(hint).filter(|hint| !message.contains(hint)) {
        Some(hint) => format!("{message}; {hint}"),
        None => message,
    }
}

/// Adds the advice to an error in the command line, as a tip.
pub(crate) fn with_tip(mut error: clap::Error) -> clap::Error {
    if let Some(hint) = std::error::Error::source(&error).and_then(hint) {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![hint.into()]));
    }
    error
}

#[cfg(test)]
mod tests {
    use bucketworks_client::{BackendKind, Failure};
    use clap::Parser;

    use super::*;

    #[test]
    fn a_backend_that_cannot_run_gets_the_flag_from_the_cli_alone() {
        let error = EngineError::Unavailable(BackendKind::Ifma);
        assert!(!error.to_string().contains("--"));
        let explained = explain(&anyhow::Error::from(error.clone()).context("worker"));
        assert_eq!(explained, format!("worker: {error}; try `--backend auto`"));
    }

    #[test]
    fn a_taken_name_gets_its_advice_once() {
        for message in ["it is taken", "it is taken; `--replace` moves it"] {
            let error = Error::from(Failure::new(Reason::NameTaken, message));
            assert_eq!(explain(&error.into()), "it is taken; `--replace` moves it");
        }
    }

    #[test]
    fn an_unknown_group_points_to_the_list() {
        let error = crate::Cli::try_parse_from(["bucketworks", "plan", "--group", "bn255"]).err();
        let message = with_tip(error.unwrap()).to_string();
        assert!(message.contains("unknown group \"bn255\""), "{message}");
        assert!(message.contains("`bucketworks groups` lists them"), "{message}");
    }
}
