//! Bearer tokens, and what each allows.

use std::{collections::HashMap, str::FromStr, sync::Arc};

use bucketworks_proto::{Failure, Reason, v1::UploadHeader};
use tonic::{Request, Status, service::Interceptor};

/// Shorter tokens could be guessed.
const SHORTEST: usize = 16;

/// What a token allows, beside looking at bases and at the cluster.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
enum Role {
    /// Running jobs.
    Compute,
    /// Running jobs, and leasing bases.
    Prove,
    /// Adding, leasing, preparing and removing bases.
    Manage,
}

/// What a call does, if not every token may do it.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    RunJob,
    Lease,
    /// Storing for good, naming, preparing or removing.
    Manage,
}

impl Action {
    /// What an upload with this header does.
    pub(crate) fn of_upload(header: &UploadHeader) -> Self {
        let unnamed = header.name.is_empty() && !header.replace;
        if header.lease && unnamed { Self::Lease } else { Self::Manage }
    }

    /// The roles that allow it.
    fn roles(self) -> &'static [Role] {
        match self {
            Self::RunJob => &[Role::Compute, Role::Prove],
            Self::Lease => &[Role::Manage, Role::Prove],
            Self::Manage => &[Role::Manage],
        }
    }
}

/// The tokens that a coordinator accepts. It keeps only their hashes, so a lookup's time tells
/// nothing about them.
#[derive(Clone)]
pub struct Tokens(Arc<HashMap<blake3::Hash, Vec<Role>>>);

/// Why a file of tokens is refused. It never repeats the line.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TokensError {
    /// A line is not a role and a token.
    #[error("line {0}: expected `compute TOKEN`, `prove TOKEN` or `manage TOKEN`")]
    Line(usize),
    /// A token is too short, or cannot go in a header.
    #[error("line {0}: a token needs at least {SHORTEST} visible ASCII characters")]
    Weak(usize),
    /// Nobody could use the coordinator.
    #[error("there are no tokens")]
    Empty,
}

impl FromStr for Tokens {
    type Err = TokensError;

    /// Each line is a role and a token. Blank lines and those that start with `#` are skipped.
    fn from_str(text: &str) -> Result<Self, TokensError> {
        let mut tokens = HashMap::<_, Vec<_>>::new();
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [] => {}
                [comment, ..] if comment.starts_with('#') => {}
                [role, token] => {
                    let role = role.parse().map_err(|_| TokensError::Line(number))?;
                    if token.len() < SHORTEST || !token.bytes().all(|byte| byte.is_ascii_graphic())
                    {
                        return Err(TokensError::Weak(number));
                    }
                    tokens.entry(blake3::hash(token.as_bytes())).or_default().push(role);
                }
                _ => return Err(TokensError::Line(number)),
            }
        }
        if tokens.is_empty() { Err(TokensError::Empty) } else { Ok(Self(Arc::new(tokens))) }
    }
}

/// Turns a call away from its headers alone, or notes its roles. With no tokens anyone may do anything.
#[derive(Clone)]
pub(crate) struct TokenCheck(pub(crate) Option<Tokens>);

/// The roles of a call's token.
#[derive(Clone, Default)]
pub(crate) struct Roles(Vec<Role>);

impl Interceptor for TokenCheck {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let roles = match &self.0 {
            None => vec![Role::Compute, Role::Manage],
            Some(Tokens(tokens)) => {
                let header =
                    request.metadata().get("authorization").and_then(|value| value.to_str().ok());
                let bearer = header.and_then(|header| header.split_once(' '));
                let token = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
                let roles =
                    token.and_then(|(_, token)| tokens.get(&blake3::hash(token.trim().as_bytes())));
                let cause = if token.is_some() {
                    "the token is not known"
                } else {
                    "this coordinator needs a bearer token"
                };
                roles.ok_or_else(|| Failure::new(Reason::Unauthenticated, cause))?.clone()
            }
        };
        request.extensions_mut().insert(Roles(roles));
        Ok(request)
    }
}

impl Roles {
    pub(crate) fn of<T>(request: &Request<T>) -> Self {
        request.extensions().get().cloned().unwrap_or_default()
    }

    pub(crate) fn allow(&self, action: Action) -> Result<(), Failure> {
        if action.roles().iter().any(|role| self.0.contains(role)) {
            return Ok(());
        }
        let tokens: Vec<_> =
            action.roles().iter().map(|role| format!("a `{role}` token")).collect();
        Err(Failure::new(Reason::PermissionDenied, format!("this needs {}", tokens.join(" or "))))
    }
}

/// The message of a call whose token allows this action.
pub(crate) fn require<T>(action: Action, request: Request<T>) -> Result<T, Failure> {
    Roles::of(&request).allow(action)?;
    Ok(request.into_inner())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_gives_the_same_tokens() {
        let tokens = |text: &str| text.parse::<Tokens>().map(|tokens| tokens.0);
        let clean = tokens("compute 0123456789abcdef\nmanage 0123456789abcdef").unwrap();
        let saved =
            "\u{feff}# provers\r\n\r\n  Compute\t0123456789abcdef \r\nMANAGE 0123456789abcdef\r\n";
        assert_eq!(tokens(saved), Ok(clean));
        assert_eq!(tokens("\n0123456789abcdef"), Err(TokensError::Line(2)));
        assert_eq!(tokens("compute short"), Err(TokensError::Weak(1)));
        assert_eq!(tokens("# none"), Err(TokensError::Empty));
    }
}
