//! Checking a call's bearer token against what the call does.

use std::sync::Arc;

use bucketworks_proto::{
    Failure, Reason,
    v1::{Priority, UploadHeader},
};
use prometheus::IntCounter;
use tonic::{Request, Status, metadata::MetadataMap, service::Interceptor};

use crate::{
    State,
    record::TraceHeaders,
    schedule::{Class, Party},
    tokens::{Rights, Role},
};

/// The kinds of call that only some tokens may make.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    RunJob,
    Lease,
    /// Storing a set permanently, or naming, preparing, verifying or removing one.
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

/// Refuses a call whose token is missing or unknown, before its body is read, and attaches a
/// [`Grant`] to any other. If the coordinator has no tokens, anyone may do anything.
#[derive(Clone)]
pub(crate) struct TokenCheck(pub(crate) Arc<State>);

impl TokenCheck {
    /// The rights of a call's token. An error has the cause for the metrics, and the message for
    /// the caller.
    fn rights(&self, headers: &MetadataMap) -> Result<Rights, (&'static str, &'static str)> {
        let Some(tokens) = &*self.0.tokens.borrow() else {
            let roles = vec![Role::Compute, Role::Manage];
            return Ok(Rights { roles, label: 0, ceiling: Class::High });
        };
        let header = headers.get("authorization").and_then(|value| value.to_str().ok());
        let bearer = header.and_then(|header| header.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (_, token) = bearer.ok_or(("missing", "this coordinator needs a bearer token"))?;
        tokens.rights(token.trim()).cloned().ok_or(("unknown", "the token is not known"))
    }
}

impl Interceptor for TokenCheck {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let refusals = |cause: &str| self.0.metrics.refused_tokens.with_label_values(&[cause]);
        let Rights { roles, label, ceiling } =
            self.rights(request.metadata()).map_err(|(cause, message)| {
                let TraceHeaders { traceparent, request_id } = TraceHeaders::of(request.metadata());
                tracing::info!(cause, traceparent, request_id, "token refused");
                refusals(cause).inc();
                Failure::new(Reason::Unauthenticated, message)
            })?;
        let refusals = Some(refusals("role"));
        request.extensions_mut().insert(Grant { roles, label, ceiling, refusals });
        Ok(request)
    }
}

/// What one call may do: the rights that its token had when it arrived.
#[derive(Clone)]
pub(crate) struct Grant {
    roles: Vec<Role>,
    /// The token's label, as a position in the coordinator's list of labels.
    pub(crate) label: usize,
    /// The highest priority of its jobs.
    pub(crate) ceiling: Class,
    /// Counts the actions that its roles do not allow.
    refusals: Option<IntCounter>,
}

impl Grant {
    /// The grant that the [`TokenCheck`] attached to this request. A request that did not pass
    /// through the check gets no roles.
    pub(crate) fn of<T>(request: &Request<T>) -> Self {
        let none = Self { roles: Vec::new(), label: 0, ceiling: Class::Low, refusals: None };
        request.extensions().get().cloned().unwrap_or(none)
    }

    pub(crate) fn allow(&self, action: Action) -> Result<(), Failure> {
        if action.roles().iter().any(|role| self.roles.contains(role)) {
            return Ok(());
        }
        self.refusals.iter().for_each(IntCounter::inc);
        let tokens: Vec<_> =
            action.roles().iter().map(|role| format!("a `{role}` token")).collect();
        Err(Failure::new(Reason::PermissionDenied, format!("this needs {}", tokens.join(" or "))))
    }

    /// The party of a job that asks for this priority. A priority above the token's ceiling is
    /// lowered rather than refused, so that an operator can change a ceiling without breaking
    /// provers.
    pub(crate) fn job_party(&self, priority: Priority) -> Party {
        Party { label: self.label, class: Class::from(priority).max(self.ceiling) }
    }

    pub(crate) fn upload_party(&self) -> Party {
        Party { label: self.label, class: Class::Upload }
    }
}

/// Returns the request's message if its token allows this action.
pub(crate) fn require<T>(action: Action, request: Request<T>) -> Result<T, Failure> {
    Grant::of(&request).allow(action)?;
    Ok(request.into_inner())
}
