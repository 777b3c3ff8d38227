//! What the SQL triggers have in common: the rule for a result, and for a connection string's options.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::{ErrorKind, ReadError, error::quoted, kind::Context};

/// The number in a result's first row, whose cells are given as text. `None` is NULL.
pub(super) fn number<'a>(
    row: impl IntoIterator<Item = Option<Cow<'a, str>>>,
) -> Result<f64, ReadError> {
    let row: Vec<_> = row.into_iter().collect();
    match &row[..] {
        // The text is not repeated: it is the database's, and an event is no place for it.
        [Some(text)] => (text.trim().parse().ok())
            .ok_or_else(|| ReadError::reply("the query's result is not a number")),
        [None] => Err(ReadError::new(
            ErrorKind::Empty,
            "the query's result is NULL: COALESCE can make it 0",
        )),
        cells => Err(ReadError::reply(format!(
            "the query gives {} columns, but must give one",
            cells.len()
        ))),
    }
}

pub(super) fn no_rows() -> ReadError {
    ReadError::new(ErrorKind::Empty, "the query gives no rows")
}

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
