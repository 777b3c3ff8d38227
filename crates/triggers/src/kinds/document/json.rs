//! Finds a value in JSON by a GJSON path, within limits that the `gjson` crate lacks.

use gjson::Kind;
use serde::de::IgnoredAny;
use shoal_backend::params::Invalid;

use super::{Fault, Scalar};

const MAX_PATH_BYTES: usize = 256;
const MAX_DEPTH: usize = 128;
/// Bytes that wildcards may compare at worst: a fraction of a second.
const MAX_WILDCARD_STEPS: f64 = 2e8;
/// Those that `gjson` has, less `@pretty`, which can enlarge a reply without bound.
const MODIFIERS: [&str; 6] = ["this", "reverse", "flatten", "join", "valid", "ugly"];

/// Refuses a path that could make more text than the reply has.
pub(crate) fn check(path: &str) -> Result<(), Invalid> {
    if path.len() > MAX_PATH_BYTES {
        return Err(format!("must be at most {MAX_PATH_BYTES} bytes").into());
    }
    // Errs toward refusing: it also splits at separators that are quoted or escaped.
    // `#[` is the old way to open a query.
    for part in path.replace("#[", "#(").split(['.', '|', '(']) {
        let part = part.trim_start_matches(|c| c <= ' ');
        if part.starts_with(['[', '{']) {
            return Err("must not be a multipath: index a list as in items.0".into());
        }
        if let Some(modifier) = part.strip_prefix('@')
            && !MODIFIERS.iter().any(|known| modifier.starts_with(known))
        {
            return Err(format!(
                r"may only use the modifiers @{}; write \@ for a key that starts with @",
                MODIFIERS.join(", @")
            )
            .into());
        }
    }
    Ok(())
}

pub(crate) fn find(body: &str, path: &str) -> Result<Scalar, Fault> {
    // Several values in a row are JSON Lines, which a path reads by starting with `..`.
    let mut values = serde_json::Deserializer::from_str(body).into_iter::<IgnoredAny>();
    if body.trim().is_empty() || !values.all(|value| value.is_ok()) {
        return Err(Fault::unreadable("is not valid JSON"));
    }
    let shape = Shape::of(body);
    if shape.depth > MAX_DEPTH {
        return Err(Fault::unreadable(format!(
            "is nested over {MAX_DEPTH} levels deep"
        )));
    }
    // Matching backtracks: each `*` after the first multiplies its cost by a string's length.
    if let stars @ 1.. = path.matches('*').count() {
        let backtracking = (shape.longest_string as f64).powi(stars as i32 - 1);
        if body.len() as f64 * path.len() as f64 * backtracking > MAX_WILDCARD_STEPS {
            return Err(Fault::unreadable("is too large for so many wildcards"));
        }
    }

    let value = gjson::get(body, path);
    match value.kind() {
        _ if !value.exists() => Err(Fault::Missing),
        // `gjson` would give 0 for what it cannot parse.
        Kind::Number => value
            .json()
            .parse()
            .map(Scalar::Number)
            .map_err(|_| Fault::Missing),
        Kind::String => Ok(Scalar::Text(value.str().into())),
        Kind::Null => Err(Fault::NotANumber("null")),
        Kind::True | Kind::False => Err(Fault::NotANumber("a boolean")),
        Kind::Array => Err(Fault::NotANumber("a list")),
        Kind::Object => Err(Fault::NotANumber("an object")),
    }
}

#[derive(Default)]
struct Shape {
    depth: usize,
    longest_string: usize,
}

impl Shape {
    /// `json` is valid.
    fn of(json: &str) -> Self {
        let (mut shape, mut depth) = (Self::default(), 0);
        let mut bytes = json.bytes().enumerate();
        while let Some((start, byte)) = bytes.next() {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                b'"' => {
                    while let Some((at, byte)) = bytes.next() {
                        shape.longest_string = shape.longest_string.max(at - start);
                        match byte {
                            b'"' => break,
                            b'\\' => _ = bytes.next(),
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
            shape.depth = shape.depth.max(depth);
        }
        shape
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_that_passes_the_check_panics_or_invents_a_number() {
        let body = r#"{"a":[{"b":7,"é":"x\"y"},[7,[7]],7,"7",{},[],null],"b":{"a":7}}"#;
        let pieces = [
            "a", "a", "b", "é", "0", "1", ".", ".", ".", "|", "#", "#(", ")", ")#", "(", "\"",
            "\\", "*", "?", "=", "%", "!", "<", "~", " ", ":", ",", "[", "]", "{", "}", "@this",
            "@reverse", "@flatten", "@join", "@ugly", "@valid",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut found = 0;
        for _ in 0..100_000 {
            let length = random.usize(1..9);
            let path: String = (0..length)
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            if check(&path).is_ok()
                && let Ok(Scalar::Number(value)) = find(body, &path)
            {
                assert!(value == 7.0 || path.contains('#'), "{path} gave {value}");
                found += 1;
            }
        }
        assert!(found > 10, "only {found} paths led to a number");
    }
}
