//! Checking a call's bearer token against what the call does.

use bucketworks_proto::{
    Failure, Reason,
    v1::{Priority, UploadHeader},
};
use tonic::{Request, Status, service::Interceptor};

use crate::{
    schedule::{Class, Party},
    tokens::{Grant, Role, Tokens},
};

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

/// Turns a call away from its headers alone, or notes its grant. With no tokens anyone may do anything.
#[derive(Clone)]
pub(crate) struct TokenCheck(pub(crate) Option<Tokens>);

impl Interceptor for TokenCheck {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let grant = match &self.0 {
            None => {
                Grant { roles: vec![Role::Compute, Role::Manage], label: 0, ceiling: Class::High }
            }
            Some(tokens) => {
                let header =
                    request.metadata().get("authorization").and_then(|value| value.to_str().ok());
                let bearer = header.and_then(|header| header.split_once(' '));
                let token = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
                let grant = token.and_then(|(_, token)| tokens.grant(token.trim()));
                let cause = if token.is_some() {
                    "the token is not known"
                } else {
                    "this coordinator needs a bearer token"
                };
                grant.ok_or_else(|| Failure::new(Reason::Unauthenticated, cause))?.clone()
            }
        };
        request.extensions_mut().insert(grant);
        Ok(request)
    }
}

impl Grant {
    /// That of a call which has passed the [`TokenCheck`]. Any other has no roles.
    pub(crate) fn of<T>(request: &Request<T>) -> Self {
        let none = Self { roles: Vec::new(), label: 0, ceiling: Class::Low };
        request.extensions().get().cloned().unwrap_or(none)
    }

    pub(crate) fn allow(&self, action: Action) -> Result<(), Failure> {
        if action.roles().iter().any(|role| self.roles.contains(role)) {
            return Ok(());
        }
        let tokens: Vec<_> =
            action.roles().iter().map(|role| format!("a `{role}` token")).collect();
        Err(Failure::new(Reason::PermissionDenied, format!("this needs {}", tokens.join(" or "))))
    }

    /// For a job that asks for this priority. Lowering it, rather than refusing it, lets an operator
    /// change a ceiling without breaking provers.
    pub(crate) fn job_party(&self, priority: Priority) -> Party {
        Party { label: self.label, class: Class::from(priority).max(self.ceiling) }
    }

    pub(crate) fn upload_party(&self) -> Party {
        Party { label: self.label, class: Class::Upload }
    }
}

/// The message of a call whose token allows this action.
pub(crate) fn require<T>(action: Action, request: Request<T>) -> Result<T, Failure> {
    Grant::of(&request).allow(action)?;
    Ok(request.into_inner())
}
