//! Notices keys that were meant for a parameter and miss it.

use std::collections::BTreeMap;

use super::{Declared, key::FROM_ENV};
use crate::{error::quoted, tls};

/// Bounds the work and the warnings for metadata with very many keys.
const MAX_STRAYS: usize = 32;

/// Warnings for keys that are misspelt or in the wrong place.
pub fn strays(metadata: &BTreeMap<String, String>, declared: &[Declared]) -> Vec<String> {
    let explained = unread(metadata, declared).map(|key| explain(key, metadata, declared));
    explained.flatten().collect()
}

/// The other keys that nothing reads, such as the `metricName` of older manifests.
pub fn harmless<'a>(metadata: &'a BTreeMap<String, String>, declared: &[Declared]) -> Vec<&'a str> {
    let is_harmless = |key: &&str| explain(key, metadata, declared).is_none();
    unread(metadata, declared).filter(is_harmless).collect()
}

fn unread<'a>(
    metadata: &'a BTreeMap<String, String>,
    declared: &[Declared],
) -> impl Iterator<Item = &'a str> {
    let is_unread = |key: &&str| !declared.iter().any(|one| one.key.reads_metadata(key));
    let keys = metadata
        .iter()
        .filter(|(key, text)| !tls::is_opt_out(key, text))
        .map(|(key, _)| key.as_str());
    keys.filter(is_unread).take(MAX_STRAYS)
}

fn explain(
    stray: &str,
    metadata: &BTreeMap<String, String>,
    declared: &[Declared],
) -> Option<String> {
    let keys = || declared.iter().map(|one| &one.key);
    let name = stray.strip_suffix(FROM_ENV).unwrap_or(stray);
    if let Some(key) = keys().find(|key| key.names().any(|known| known == name)) {
        let places = key.places().join(" or ");
        return Some(format!(
            "`{stray}` in metadata has no effect: set `{name}` in {places}"
        ));
    }
    let unset = keys()
        .flat_map(|key| key.metadata_keys())
        .filter(|key| !metadata.contains_key(key));
    let likely = nearest(stray, unset)?;
    Some(format!(
        "{} is not a parameter: did you mean `{likely}`?",
        quoted(stray)
    ))
}

/// The candidate that is within a slip or two of `word`, ignoring case.
pub fn nearest<S: AsRef<str>>(word: &str, candidates: impl Iterator<Item = S>) -> Option<S> {
    let word = word.trim().to_lowercase();
    let slips = if word.len() < 8 { 1 } else { 2 };
    candidates
        .filter(|candidate| candidate.as_ref().len().abs_diff(word.len()) <= slips)
        .map(|candidate| {
            (
                strsim::osa_distance(&word, &candidate.as_ref().to_lowercase()),
                candidate,
            )
        })
        .filter(|(distance, _)| *distance <= slips)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
