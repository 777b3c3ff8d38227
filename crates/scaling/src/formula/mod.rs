//! The formula of `scalingModifiers`: expr-lang over the triggers' values, within fixed limits.
//!
//! The expr-lang crate sets no limits of its own, so a formula is first split into [`tokens`] and
//! then [`rewrite`]n into one whose cost is bounded. Only that one reaches the crate.

mod rewrite;
#[cfg(test)]
mod tests;
mod tokens;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use expr::{Context, Environment, Program, Value};
use pest::error::{ErrorVariant, InputLocation};

use self::rewrite::Rewritten;

/// The longest formula, in bytes.
pub const MAX_LENGTH: usize = 4096;
/// The most names, numbers, operators and brackets in a formula.
pub const MAX_TOKENS: usize = 512;
/// The most operators in a formula. Evaluation recurses once for each in a chain.
pub const MAX_OPERATORS: usize = 80;
/// The deepest nesting of brackets, `?:`, `??` and `if`.
pub const MAX_DEPTH: usize = 32;
/// The most values that one evaluation may read or build.
pub const MAX_VALUES: usize = 2000;
/// The grammar backtracks, which takes exponential time on some short inputs.
const MAX_PARSER_STEPS: usize = 200_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormulaError {
    #[error(
        "is too long: the limits are {MAX_LENGTH} bytes and {MAX_TOKENS} names, numbers and symbols"
    )]
    TooLong,
    #[error("has more than {MAX_OPERATORS} operators")]
    TooManyOperators,
    #[error("is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("is too intricate to parse")]
    TooIntricate,
    #[error("reads or builds more than {MAX_VALUES} values")]
    TooCostly,
    #[error("has a syntax error at {0:?}")]
    Syntax(String),
    #[error("ends too early")]
    Unfinished,
    #[error("uses a range (..), which is not supported")]
    Range,
    #[error("follows ?? with another operator; add parentheses, as in (a ?? 0) + 1")]
    MixedCoalescing,
    #[error(
        "uses {0:?}, which is not the name of a trigger (cpu and memory triggers cannot be used)"
    )]
    UnknownVariable(String),
    #[error("calls {0}(), which is not one of the supported functions on numbers and arrays")]
    UnknownFunction(String),
    #[error("needs trigger {0:?}, which has no value")]
    MissingValue(String),
    #[error("cannot be evaluated: {0}")]
    Evaluation(String),
    #[error("does not give a number")]
    NotANumber,
    #[error("gives NaN or infinity, as after a division by zero")]
    NotFinite,
}

impl FormulaError {
    /// A syntax error at the start of `rest`, which is the rest of the formula.
    fn syntax(rest: &str) -> Self {
        Self::Syntax(rest.chars().take(20).collect())
    }
}

/// A compiled formula.
#[derive(Clone, Debug)]
pub struct Formula {
    program: Box<Program>,
    /// The triggers in use. The program knows each by its position here.
    triggers: Box<[Box<str>]>,
}

impl Formula {
    pub fn compile(text: &str, trigger_names: &[&str]) -> Result<Self, FormulaError> {
        let rewritten = rewrite::rewrite(text, trigger_names)?;
        let formula = Self {
            program: Box::new(contain_panic(|| parse(text, &rewritten))?),
            triggers: rewritten.triggers.into_iter().map(Box::from).collect(),
        };
        // A trial run finds mistakes of type. With KEDA's trial value, what passes there passes here.
        let trial: Vec<_> = trigger_names
            .iter()
            .map(|name| (*name, Some(-1.0)))
            .collect();
        match formula.evaluate(&trial) {
            Ok(_) | Err(FormulaError::NotFinite) => Ok(formula),
            Err(error) => Err(error),
        }
    }

    /// Runs the formula on values by trigger name. `None` is nil, both as a value and as a result.
    pub fn evaluate(&self, values: &[(&str, Option<f64>)]) -> Result<Option<f64>, FormulaError> {
        let mut context = Context::default();
        for (index, trigger) in self.triggers.iter().enumerate() {
            let found = values.iter().find(|(name, _)| *name == &**trigger);
            let (_, value) =
                found.ok_or_else(|| FormulaError::MissingValue(trigger.to_string()))?;
            context.insert(
                rewrite::trigger_variable(index),
                value.map_or(Value::Nil, Value::Float),
            );
        }
        match contain_panic(|| run(&self.program, &context))? {
            Value::Nil => Ok(None),
            Value::Integer(number) => Ok(Some(number as f64)),
            Value::Float(number) if number.is_finite() => Ok(Some(number)),
            Value::Float(_) => Err(FormulaError::NotFinite),
            _ => Err(FormulaError::NotANumber),
        }
    }
}

fn parse(text: &str, rewritten: &Rewritten) -> Result<Program, FormulaError> {
    // pest has only this process-wide setting. Each parse counts its own steps against it.
    pest::set_call_limit(NonZeroUsize::new(MAX_PARSER_STEPS));
    expr::compile(&rewritten.code).map_err(|error| {
        let expr::Error::PestError(error) = error else {
            return FormulaError::Evaluation(error.to_string());
        };
        if let ErrorVariant::CustomError { .. } = error.variant {
            return FormulaError::TooIntricate;
        }
        let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
        match rewritten.origin(at) {
            Some(origin) => FormulaError::syntax(&text[origin..]),
            None => FormulaError::Unfinished,
        }
    })
}

fn run(program: &Program, context: &Context) -> Result<Value, FormulaError> {
    let spent = AtomicUsize::new(0);
    let exhausted = || spent.load(Ordering::Relaxed) > MAX_VALUES;
    let mut environment = Environment::new();
    environment.add_function(rewrite::METER, |mut call| {
        let value = call.args.pop().unwrap_or_default();
        spent.fetch_add(weight(&value), Ordering::Relaxed);
        if exhausted() {
            Err(String::new().into())
        } else {
            Ok(value)
        }
    });
    environment.run(program, context).map_err(|error| {
        if exhausted() {
            FormulaError::TooCostly
        } else {
            FormulaError::Evaluation(error.to_string().chars().take(200).collect())
        }
    })
}

fn weight(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::String(text) => text.len(),
        _ => 0,
    }
}

/// The crate has `unreachable!` on paths that input can reach. Nothing it touches outlives a call.
fn contain_panic<T>(work: impl FnOnce() -> Result<T, FormulaError>) -> Result<T, FormulaError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(FormulaError::Evaluation(
            "the interpreter failed on it".into(),
        ))
    })
}
