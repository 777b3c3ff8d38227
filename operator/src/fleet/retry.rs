//! What can go wrong in a turn, and when to try again.

use std::{fmt::Display, sync::Arc, time::Duration};

use kube::core::Status;
use shoal_cluster::{Error, ParseError};
use shoal_scaling::Invalid;
use shoal_service::Backoff;
use tokio::time::Instant;

const PASSING: Backoff = Backoff {
    first: Duration::from_millis(500),
    longest: Duration::from_secs(5),
};

const LASTING: Backoff = Backoff {
    longest: Duration::from_secs(30),
    ..PASSING
};

/// Failures in a row that may be a hiccup.
const PATIENCE: u32 = 3;

/// Why an object could not be brought into order.
#[derive(Clone, Debug)]
pub enum Setback {
    /// Reported. Only an edit can help.
    Invalid(Arc<str>),
    /// Reported, and tried again: something else in the cluster is missing or in the way.
    Lacking(Arc<str>),
    /// The API server, or a webhook behind it, is in trouble. Reported only if that goes on.
    Failing(Arc<str>),
    /// Says nothing about the object, so it is only tried again.
    Passing(Arc<str>),
}

impl Setback {
    pub fn lacking(field: &str, cause: impl Display) -> Self {
        Self::Lacking(format!("{field}: {cause}").into())
    }

    /// `step` says what failed, as in "cannot create the HPA".
    pub fn of(step: impl Display, error: &Error) -> Self {
        let message = format!("{step}: {error}").into();
        match error {
            // A policy refuses with the same code, but names no field, and may be changed.
            Error::Refused(status) if status.code == 422 && names_a_field(status) => {
                Self::Invalid(message)
            }
            _ if error.is_lasting() => Self::Lacking(message),
            Error::Timeout => Self::Failing(message),
            _ if error.code() >= Some(500) => Self::Failing(message),
            _ => Self::Passing(message),
        }
    }

    /// What this comes to, now that `retry` has failed so often before.
    pub fn in_view_of(self, retry: &Retry) -> Self {
        match self {
            Self::Failing(cause) if retry.failures >= PATIENCE => Self::Lacking(cause),
            other => other,
        }
    }
}

fn names_a_field(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| !cause.field.is_empty())
}

impl From<Invalid> for Setback {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid.to_string().into())
    }
}

impl From<ParseError> for Setback {
    fn from(error: ParseError) -> Self {
        Self::Invalid(error.to_string().into())
    }
}

#[derive(Debug, Default)]
pub struct Retry {
    at: Option<Instant>,
    failures: u32,
}

impl Retry {
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn failed(&mut self, lasting: bool) {
        self.failures = self.failures.saturating_add(1);
        let backoff = if lasting { LASTING } else { PASSING };
        self.at = Some(Instant::now() + backoff.after(self.failures));
    }

    /// Notes how a call went.
    pub fn after<T>(&mut self, outcome: &Result<T, Error>) {
        match outcome {
            Ok(_) => self.clear(),
            Err(error) => self.failed(error.is_lasting()),
        }
    }

    pub fn at(&self) -> Option<Instant> {
        self.at
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn is_due(&self) -> bool {
        self.at.is_some_and(|at| at <= Instant::now())
    }

    pub fn is_waiting(&self) -> bool {
        self.at.is_some() && !self.is_due()
    }
}
