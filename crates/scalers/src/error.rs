//! The two ways in which a trigger fails: it is written wrongly, or its backend cannot be read.

use std::{error::Error, fmt::Display, io, iter, sync::Arc};

/// Messages end up in conditions and events, and may quote a backend.
const MAX_MESSAGE_CHARS: usize = 500;

/// A trigger that cannot work until it, or its credentials, are edited.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub fn new(message: impl Display) -> Self {
        Self(one_line(&message.to_string(), MAX_MESSAGE_CHARS))
    }
}

/// A read that gave no value. The message is one bounded line, and holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ReadError {
    kind: ErrorKind,
    message: Arc<str>,
}

/// The class of a [`ReadError`]. Unlike the message, it stays the same while one fault lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No complete answer came in time.
    Timeout,
    /// The backend could not be reached, or the connection broke.
    Connect,
    /// The TLS handshake failed, or the backend refused the client's certificate.
    Tls,
    /// Credentials were refused, or could not be exchanged for a token.
    Auth,
    /// The backend answered with this HTTP status.
    Status(u16),
    /// The answer held no usable value.
    Reply,
    /// The answer was over the size limit.
    TooLarge,
    /// The answer was empty, and the trigger does not count that as zero.
    Empty,
}

impl ReadError {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = one_line(&message.to_string(), MAX_MESSAGE_CHARS).into();
        Self { kind, message }
    }

    /// An answer that held no usable value.
    pub fn reply(message: impl Display) -> Self {
        Self::new(ErrorKind::Reply, message)
    }

    /// A failure to talk to `peer`, named by its root cause. The outer errors of client libraries
    /// are left out, since they tend to quote whole URLs.
    pub fn transport(peer: impl Display, error: &(dyn Error + 'static)) -> Self {
        let causes = || iter::successors(Some(error), |&error| cause_of(error));
        let root = causes().last().unwrap_or(error);
        if causes().any(|cause| cause.is::<rustls::Error>()) {
            Self::new(ErrorKind::Tls, format!("TLS with {peer} failed: {root}"))
        } else {
            let message = format!("the connection to {peer} failed: {root}");
            Self::new(ErrorKind::Connect, message)
        }
    }

    /// The same error, with what it means for this backend.
    pub fn because(&self, why: impl Display) -> Self {
        Self::new(self.kind, format!("{self}: {why}"))
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// `io::Error::source` skips the error that it wraps, which is where rustls puts its own.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    }
}

/// `text` without control characters, cut to `limit` characters.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        line.push('…');
    }
    line
}

/// A user's text, in quotes and short enough to leave room for the rest of a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", one_line(text, 64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_bounded_line() {
        let message = ReadError::reply("é\r\n".repeat(10_000)).to_string();
        assert_eq!(message.chars().count(), MAX_MESSAGE_CHARS + 1);
        assert!(!message.contains(['\r', '\n']));
    }

    #[test]
    fn a_tls_failure_is_found_inside_nested_io_errors() {
        let error = io::Error::other(io::Error::other(rustls::Error::DecryptError));
        assert_eq!(ReadError::transport("db", &error).kind(), ErrorKind::Tls);
    }
}
