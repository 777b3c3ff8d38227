//! Splits a formula into tokens, refusing whatever is not plainly one.

use super::{FormulaError, MAX_LENGTH, MAX_TOKENS};

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 29] = [
    "??", "**", "==", "!=", "<=", ">=", "&&", "||", "+", "-", "*", "/", "%", "^", "<", ">", "!",
    "|", "?", ":", ",", ";", "=", "(", ")", "[", "]", "{", "}",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    Number,
    /// A string, with its quotes.
    Quoted,
    Symbol,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// Where it starts in the formula, in bytes.
    pub at: usize,
}

pub fn split(formula: &str) -> Result<Vec<Token<'_>>, FormulaError> {
    if formula.len() > MAX_LENGTH {
        return Err(FormulaError::TooLong);
    }
    let mut tokens = Vec::new();
    let mut rest = skip_blanks(formula)?;
    while !rest.is_empty() {
        if rest.starts_with("..") {
            return Err(FormulaError::Range);
        }
        if tokens.len() == MAX_TOKENS {
            return Err(FormulaError::TooLong);
        }
        let (kind, length) = first_token(rest).ok_or_else(|| FormulaError::syntax(rest))?;
        tokens.push(Token {
            kind,
            text: &rest[..length],
            at: formula.len() - rest.len(),
        });
        rest = skip_blanks(&rest[length..])?;
    }
    Ok(tokens)
}

/// Skips white space and comments.
fn skip_blanks(mut rest: &str) -> Result<&str, FormulaError> {
    loop {
        rest = rest.trim_start();
        if let Some(comment) = rest.strip_prefix("//") {
            rest = comment.split_once('\n').map_or("", |(_, after)| after);
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/").ok_or(FormulaError::Unfinished)?.1;
        } else {
            return Ok(rest);
        }
    }
}

fn first_token(rest: &str) -> Option<(Kind, usize)> {
    match rest.chars().next()? {
        '0'..='9' | '.' => Some((Kind::Number, number_length(rest)?)),
        quote @ ('"' | '\'' | '`') => Some((Kind::Quoted, quoted_length(rest, quote)?)),
        first if first.is_alphabetic() || matches!(first, '_' | '#' | '$') => {
            let mut tail = rest.char_indices().skip(1);
            let end = tail.find(|(_, c)| !c.is_alphanumeric() && *c != '_');
            Some((Kind::Word, end.map_or(rest.len(), |(at, _)| at)))
        }
        _ => {
            let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol))?;
            Some((Kind::Symbol, symbol.len()))
        }
    }
}

/// Takes in every adjoining letter and checks the whole, since the crate would read `1orf(x)` as
/// `1 or f(x)`, a call that nothing here had seen.
fn number_length(rest: &str) -> Option<usize> {
    let radix = match rest.get(..2) {
        Some("0x" | "0X") => 16,
        Some("0o" | "0O") => 8,
        Some("0b" | "0B") => 2,
        _ => 10,
    };
    let end = rest.char_indices().find(|&(at, c)| match c {
        '.' => rest[at..].starts_with(".."),
        '+' | '-' => radix != 10 || !rest[..at].ends_with(['e', 'E']),
        _ => !c.is_ascii_alphanumeric() && c != '_',
    });
    let length = end.map_or(rest.len(), |(at, _)| at);
    let digits = rest[..length].replace('_', "");
    let valid = match radix {
        10 => digits.parse::<f64>().is_ok(),
        _ => i64::from_str_radix(&digits[2..], radix).is_ok(),
    };
    valid.then_some(length)
}

fn quoted_length(rest: &str, quote: char) -> Option<usize> {
    let mut characters = rest.char_indices().skip(1);
    loop {
        match characters.next()? {
            (at, c) if c == quote => return Some(at + 1),
            (_, '\\') if quote != '`' => {
                characters.next();
            }
            _ => {}
        }
    }
}
