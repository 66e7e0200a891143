//! The file of bearer tokens, and the rights that it gives to each.

use std::{collections::HashMap, str::FromStr, sync::Arc};

use crate::schedule::Class;

/// Shorter tokens could be guessed.
const SHORTEST: usize = 16;
const LONGEST_LABEL: usize = 64;
/// The label of tokens that have none, and of everyone where there are no tokens.
pub(crate) const DEFAULT_LABEL: &str = "default";

/// What a token allows, beside looking at bases and at the cluster.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub(crate) enum Role {
    /// Running jobs.
    Compute,
    /// Running jobs, and leasing bases.
    Prove,
    /// Adding, leasing, preparing and removing bases.
    Manage,
}

/// What the bearer of one token gets.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rights {
    pub(crate) roles: Vec<Role>,
    /// A position in [`Tokens::labels`], or what [`Tokens::numbered`] has put in its place.
    pub(crate) label: usize,
    /// The highest priority of its jobs.
    pub(crate) ceiling: Class,
}

/// The tokens that a coordinator accepts. It keeps only their hashes, so a lookup's time tells
/// nothing about them.
#[derive(Clone)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct Tokens {
    rights: Arc<HashMap<blake3::Hash, Rights>>,
    /// The labels of the tokens, sorted.
    pub(crate) labels: Arc<[String]>,
}

/// Why a file of tokens is refused. It gives a line's number but never its text, which is secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TokensError {
    /// A line is not a role and a token.
    #[error("line {0}: expected `compute TOKEN`, `prove TOKEN` or `manage TOKEN`")]
    Line(usize),
    /// A token is too short, or cannot go in a header.
    #[error("line {0}: a token needs at least {SHORTEST} visible ASCII characters")]
    Weak(usize),
    /// What follows a token is not understood.
    #[error("line {0}: only `label=NAME` and `max-priority=high|normal|low` may follow a token")]
    Option(usize),
    /// A label is empty, too long, or has other characters.
    #[error("line {0}: a label has 1 to {LONGEST_LABEL} characters from `A-Za-z0-9._-`")]
    Label(usize),
    /// A token has two labels, or two ceilings.
    #[error("line {0}: this token already has another `{1}`")]
    Conflict(usize, &'static str),
    /// Nobody could use the coordinator.
    #[error("there are no tokens")]
    Empty,
}

/// What the lines of one token have said so far.
#[derive(Default)]
struct Entry<'a> {
    roles: Vec<Role>,
    label: Option<&'a str>,
    ceiling: Option<Class>,
}

impl<'a> Entry<'a> {
    fn set(&mut self, option: &'a str, line: usize) -> Result<(), TokensError> {
        let (name, value) = option.split_once('=').ok_or(TokensError::Option(line))?;
        let (name, changed) = match &*name.to_ascii_lowercase() {
            "label" => {
                let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
                if !(1..=LONGEST_LABEL).contains(&value.len()) || !value.bytes().all(plain) {
                    return Err(TokensError::Label(line));
                }
                ("label", *self.label.get_or_insert(value) != value)
            }
            "max-priority" => {
                let named = |class: &Class| value.eq_ignore_ascii_case(class.into());
                let class = Class::PRIORITIES.into_iter().find(named);
                let class = class.ok_or(TokensError::Option(line))?;
                ("max-priority", *self.ceiling.get_or_insert(class) != class)
            }
            _ => return Err(TokensError::Option(line)),
        };
        if changed { Err(TokensError::Conflict(line, name)) } else { Ok(()) }
    }

    fn label(&self) -> &str {
        self.label.unwrap_or(DEFAULT_LABEL)
    }
}

impl Tokens {
    pub(crate) fn rights(&self, token: &str) -> Option<&Rights> {
        self.rights.get(&blake3::hash(token.as_bytes()))
    }

    /// The same tokens, with each label's position replaced by `number(label)`.
    pub(crate) fn numbered(mut self, number: impl Fn(&str) -> usize) -> Self {
        let numbers: Vec<_> = self.labels.iter().map(|label| number(label)).collect();
        for rights in Arc::make_mut(&mut self.rights).values_mut() {
            rights.label = numbers[rights.label];
        }
        self
    }
}

impl FromStr for Tokens {
    type Err = TokensError;

    /// Each line is a role, a token and any options. Blank lines and those that start with `#` are
    /// skipped.
    fn from_str(text: &str) -> Result<Self, TokensError> {
        let mut entries = HashMap::<_, Entry<'_>>::new();
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (line, number) in lines.zip(1..) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [] => {}
                [comment, ..] if comment.starts_with('#') => {}
                [role, token, ref options @ ..] => {
                    let role = role.parse().map_err(|_| TokensError::Line(number))?;
                    if token.len() < SHORTEST || !token.bytes().all(|byte| byte.is_ascii_graphic())
                    {
                        return Err(TokensError::Weak(number));
                    }
                    let entry = entries.entry(blake3::hash(token.as_bytes())).or_default();
                    entry.roles.push(role);
                    options.iter().try_for_each(|option| entry.set(option, number))?;
                }
                _ => return Err(TokensError::Line(number)),
            }
        }
        if entries.is_empty() {
            return Err(TokensError::Empty);
        }
        let mut labels: Vec<_> = entries.values().map(|entry| entry.label().to_owned()).collect();
        labels.sort();
        labels.dedup();
        let rights = entries.into_iter().map(|(hash, entry)| {
            let label = labels.partition_point(|label| **label < *entry.label());
            let ceiling = entry.ceiling.unwrap_or(Class::Normal);
            (hash, Rights { roles: entry.roles, label, ceiling })
        });
        Ok(Self { rights: Arc::new(rights.collect()), labels: labels.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(text: &str) -> Result<Tokens, TokensError> {
        text.parse()
    }

    #[test]
    fn a_file_as_people_save_it_gives_the_same_tokens() {
        let clean = tokens("compute 0123456789abcdef max-priority=low\nmanage 0123456789abcdef");
        let saved = "\u{feff}# provers\r\n\r\n# old Macs\r  Compute\t0123456789abcdef \r\nMANAGE 0123456789abcdef Max-Priority=LOW\r\n";
        assert_eq!(tokens(saved), Ok(clean.unwrap()));
        assert_eq!(tokens("\n0123456789abcdef"), Err(TokensError::Line(2)));
        assert_eq!(tokens("compute short"), Err(TokensError::Weak(1)));
        assert_eq!(tokens("# none"), Err(TokensError::Empty));
    }

    #[test]
    fn a_token_without_options_has_the_default_label_and_normal_priority() {
        let file = "compute 0123456789abcdef\nprove label=0123456789 max-priority=high label=api";
        let tokens = tokens(file).unwrap();
        let granted =
            |token| tokens.rights(token).map(|one| (&*tokens.labels[one.label], one.ceiling));
        assert_eq!(granted("0123456789abcdef"), Some(("default", Class::Normal)));
        assert_eq!(granted("label=0123456789"), Some(("api", Class::High)));
    }

    #[test]
    fn bad_options_are_refused_by_their_line() {
        for (options, error) in [
            ("api", TokensError::Option(1)),
            ("team=api", TokensError::Option(1)),
            ("max-priority=upload", TokensError::Option(1)),
            ("label=", TokensError::Label(1)),
            ("label=a\"b", TokensError::Label(1)),
            ("label=a\nmanage 0123456789abcdef label=b", TokensError::Conflict(2, "label")),
            ("max-priority=low max-priority=high", TokensError::Conflict(1, "max-priority")),
        ] {
            assert_eq!(tokens(&format!("compute 0123456789abcdef {options}")), Err(error));
        }
    }
}
