//! What the SQL triggers' connection strings have in common.

use percent_encoding::percent_decode_str;
use shoal_backend::{Context, quoted};

pub(super) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Warns of an option. Only `known` ones are named, since a stray one may be part of a password.
pub(super) fn ignore_option(name: &str, known: &[&str], context: &mut Context) {
    context.warn(if known.contains(&name) {
        format!(
            "the connection string's option {} has no effect",
            quoted(name)
        )
    } else {
        "the connection string has an option that is not known, and has no effect".into()
    });
}
