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

/// A file reader's advice about its options, as advice about the flags that set them.
fn with_flags(advice: &str) -> Option<String> {
    if let Some(option) = advice.strip_prefix("give the ") {
        return Some(format!("add `--{option}`"));
    }
    if let Some(option) = advice.strip_prefix("give no ") {
        return Some(format!("leave `--{option}` out"));
    }
    let flags = advice.strip_prefix("try ")?.split(" and ").map(|setting| {
        let (option, value) = setting.strip_suffix('`')?.split_once(" `")?;
        Some(format!("--{} {value}", option.replace(' ', "-")))
    });
    Some(format!("try `{}`", flags.collect::<Option<Vec<_>>>()?.join(" ")))
}

/// An error with its causes and its advice, on one line.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    let message = format!("{error:#}");
    if let Some(bucketworks_provers::Error::Mismatch(mismatch)) = error.root_cause().downcast_ref()
        && let Some((_, advice)) = mismatch.rsplit_once("; ")
        && let Some((problem, flags)) = message.strip_suffix(advice).zip(with_flags(advice))
    {
        return format!("{problem}{flags}");
    }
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
    fn only_a_readers_last_clause_becomes_flags() {
        for (library, cli) in [
            ("no; try scalar format `wtns`", "no; try `--scalar-format wtns`"),
            ("no; try format `raw` and group `vesta`", "no; try `--format raw --group vesta`"),
            ("no; give the group", "no; add `--group`"),
            ("give the group", "give the group"),
            ("no; try again", "no; try again"),
        ] {
            let error = anyhow::Error::from(bucketworks_provers::Error::Mismatch(library.into()));
            let explained = explain(&error.context("a; give the file"));
            assert_eq!(explained, format!("a; give the file: {cli}"));
        }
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
