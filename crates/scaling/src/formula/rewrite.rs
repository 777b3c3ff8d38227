//! Turns a formula into code that is safe to hand to the expr-lang crate.
//!
//! Every variable, array and string is passed through [`METER`], which stops the run once too many
//! values have gone by. That bounds time and memory, because loops run only over arrays and no
//! allowed function gives more than it is given or its closure builds.
//!
//! Variables are also renamed, since the crate reads `notifications` as `not ifications`.

use super::tokens::{self, Kind, Token};
use super::{FormulaError, MAX_DEPTH, MAX_OPERATORS};

/// The function that counts a value and returns it.
pub const METER: &str = "_m";

const FUNCTIONS: [&str; 32] = [
    "abs",
    "all",
    "any",
    "ceil",
    "concat",
    "count",
    "filter",
    "find",
    "findIndex",
    "findLast",
    "findLastIndex",
    "first",
    "flatten",
    "float",
    "floor",
    "int",
    "last",
    "len",
    "map",
    "max",
    "mean",
    "median",
    "min",
    "none",
    "one",
    "reduce",
    "reverse",
    "round",
    "sort",
    "sortBy",
    "sum",
    "take",
];

pub fn trigger_variable(index: usize) -> String {
    format!("_t{index}")
}

#[derive(Default)]
pub struct Rewritten<'a> {
    pub code: String,
    /// The triggers in use, in the order of their variables.
    pub triggers: Vec<&'a str>,
    /// For each token, where it ends in `code` and where it starts in the formula.
    origins: Vec<(usize, usize)>,
}

impl Rewritten<'_> {
    /// The place in the formula that a place in `code` came from. `None` past the last token.
    pub fn origin(&self, at: usize) -> Option<usize> {
        let found = self.origins.iter().find(|(end, _)| at < *end);
        found.map(|(_, origin)| *origin)
    }
}

pub fn rewrite<'a>(
    formula: &'a str,
    trigger_names: &'a [&'a str],
) -> Result<Rewritten<'a>, FormulaError> {
    let tokens = tokens::split(formula)?;
    let mut rewriter = Rewriter {
        formula,
        trigger_names,
        ..Rewriter::default()
    };
    let mut rest = tokens.as_slice();
    while let Some(first) = rest.first() {
        let (code, taken) = rewriter.translate(rest)?;
        let out = &mut rewriter.out;
        out.code.push_str(&code);
        out.origins.push((out.code.len(), first.at));
        out.code.push(' ');
        rest = &rest[taken..];
    }
    if rewriter.outer.is_empty() {
        Ok(rewriter.out)
    } else {
        Err(FormulaError::Unfinished)
    }
}

#[derive(Default)]
struct Rewriter<'a> {
    formula: &'a str,
    trigger_names: &'a [&'a str],
    /// Names declared by `let` so far.
    locals: Vec<&'a str>,
    level: Level,
    /// The levels around `level`, outermost first.
    outer: Vec<Level>,
    operators: usize,
    /// Tells an index from an array, and a subtraction from a sign.
    after_operand: bool,
    out: Rewritten<'a>,
}

/// The inside of one pair of brackets, or the formula itself.
#[derive(Default)]
struct Level {
    /// The code for its closing bracket.
    closer: &'static str,
    /// `?`, `??` and `if` in the current expression. The parser recurses on each.
    branches: usize,
    /// Within the right-hand side of a `??`.
    coalescing: bool,
}

impl<'a> Rewriter<'a> {
    /// The code for the first few of `tokens`, and how many it stands for.
    fn translate(&mut self, tokens: &[Token<'a>]) -> Result<(String, usize), FormulaError> {
        let token = tokens[0];
        let text = |index: usize| tokens.get(index).map_or("", |token| token.text);
        let is = |index: usize, kind| tokens.get(index).is_some_and(|token| token.kind == kind);
        let after_operand = std::mem::replace(&mut self.after_operand, true);

        let code = match (token.kind, token.text) {
            (Kind::Number, _) | (_, "true" | "false" | "nil") => token.text.to_owned(),
            (Kind::Quoted, _) | (_, "#" | "#index" | "#acc") => metered(token.text),
            (_, ")" | "]" | "}") => self.close(token)?.to_owned(),
            (Kind::Symbol, _) | (_, "and" | "or" | "not" | "in" | "if" | "else") => {
                self.after_operand = false;
                self.punctuation(token.text, after_operand)?
            }
            (_, "let") if is(1, Kind::Word) => {
                self.locals.push(text(1));
                return Ok((format!("let {}", local_variable(text(1))), 2));
            }
            // The way to use a trigger whose name is not a word, such as one with a hyphen.
            (_, "$env") if text(1) == "[" && is(2, Kind::Quoted) && text(3) == "]" => {
                return Ok((self.trigger(&text(2)[1..text(2).len() - 1])?, 4));
            }
            (_, name) if text(1) == "(" => {
                if !FUNCTIONS.contains(&name) {
                    return Err(FormulaError::UnknownFunction(name.to_owned()));
                }
                name.to_owned()
            }
            (_, name) if self.locals.contains(&name) => metered(&local_variable(name)),
            (_, name) => self.trigger(name)?,
        };
        Ok((code, 1))
    }

    fn trigger(&mut self, name: &'a str) -> Result<String, FormulaError> {
        if !self.trigger_names.contains(&name) {
            return Err(FormulaError::UnknownVariable(name.to_owned()));
        }
        let used = &mut self.out.triggers;
        let index = used
            .iter()
            .position(|used| *used == name)
            .unwrap_or_else(|| {
                used.push(name);
                used.len() - 1
            });
        Ok(metered(&trigger_variable(index)))
    }

    fn punctuation(&mut self, text: &str, after_operand: bool) -> Result<String, FormulaError> {
        let mut code = text.to_owned();
        match text {
            "(" => self.open(")"),
            "{" => self.open("}"),
            "[" if after_operand => self.open("]"),
            "[" => {
                self.open("])");
                code = format!("{METER}([");
            }
            "," | ";" => (self.level.branches, self.level.coalescing) = (0, false),
            ":" => self.level.coalescing = false,
            "??" => (self.level.branches, self.level.coalescing) = (self.level.branches + 1, true),
            // Go's expr binds `??` tighter than any operator, and mostly refuses such a mix. The
            // crate would take all that follows as the right-hand side, and give another number.
            _ if after_operand && self.level.coalescing => {
                return Err(FormulaError::MixedCoalescing);
            }
            "?" | "if" => self.level.branches += 1,
            _ => {}
        }
        let is_operator = match text {
            "(" | "{" | "," | ";" | ":" | "=" | "if" | "else" => false,
            "[" => after_operand,
            _ => true,
        };
        self.operators += usize::from(is_operator);
        if self.operators > MAX_OPERATORS {
            return Err(FormulaError::TooManyOperators);
        }
        let outer: usize = self.outer.iter().map(|level| 1 + level.branches).sum();
        if outer + self.level.branches > MAX_DEPTH {
            return Err(FormulaError::TooDeep);
        }
        Ok(code)
    }

    fn open(&mut self, closer: &'static str) {
        let inner = Level {
            closer,
            ..Level::default()
        };
        self.outer.push(std::mem::replace(&mut self.level, inner));
    }

    fn close(&mut self, token: Token) -> Result<&'static str, FormulaError> {
        match self.outer.pop() {
            Some(outer) if self.level.closer.starts_with(token.text) => {
                Ok(std::mem::replace(&mut self.level, outer).closer)
            }
            _ => Err(FormulaError::syntax(&self.formula[token.at..])),
        }
    }
}

fn local_variable(name: &str) -> String {
    format!("_let_{name}")
}

fn metered(code: &str) -> String {
    format!("{METER}({code})")
}
