//! Walks a formula's tree.
//!
//! Every variable, array and string counts against [`MAX_VALUES`]. That bounds time and memory,
//! because loops run only over arrays and no function gives more than it is given.

use super::error::{FormulaError, MAX_VALUES, Result};
use super::functions::{self, takes_predicate};
use super::parser::Node;
use super::value::Value::{self, *};
use super::value::mismatch;

pub fn evaluate(root: &Node, triggers: Vec<Option<f64>>) -> Result<Value> {
    let mut evaluator = Evaluator {
        triggers,
        ..Evaluator::default()
    };
    evaluator.value(root)
}

#[derive(Default)]
struct Evaluator {
    triggers: Vec<Option<f64>>,
    locals: Vec<Value>,
    spent: usize,
}

impl Evaluator {
    fn value(&mut self, node: &Node) -> Result<Value> {
        let counted = match node {
            Node::Literal(text @ Text(_)) => text.clone(),
            Node::Literal(value) => return Ok(value.clone()),
            Node::Trigger(position) => self.triggers[*position].map_or(Nil, Float),
            Node::Local(position) => self.locals[*position].clone(),
            Node::Apply("[,]", items) => Array(self.values(items)?.into()),
            Node::Apply(name, operands) => return self.apply(name, operands),
        };
        self.spent += counted.weight();
        let within = self.spent <= MAX_VALUES;
        within.then_some(counted).ok_or(FormulaError::TooCostly)
    }

    fn values(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    fn value_with<const N: usize>(&mut self, locals: [Value; N], node: &Node) -> Result<Value> {
        self.locals.extend(locals);
        let value = self.value(node);
        self.locals.truncate(self.locals.len() - N);
        value
    }

    fn apply(&mut self, name: &str, operands: &[Node]) -> Result<Value> {
        let mut holds = |node| truth(name, self.value(node)?);
        match (name, operands) {
            ("and" | "&&", [a, b]) => Ok(Bool(holds(a)? && holds(b)?)),
            ("or" | "||", [a, b]) => Ok(Bool(holds(a)? || holds(b)?)),
            ("?" | "if", [test, a, b]) => {
                holds(test).and_then(|it| self.value(if it { a } else { b }))
            }
            ("??", [a, b]) => match self.value(a)? {
                Nil => self.value(b),
                value => Ok(value),
            },
            ("let", [value, body]) => self.value(value).and_then(|it| self.value_with([it], body)),
            (_, [array, predicate, rest @ ..]) if takes_predicate(name) => {
                let mut values = self.values(rest)?;
                values.insert(0, self.value(array)?);
                let value = self.iterate(name, &values, predicate)?;
                value.ok_or_else(|| mismatch(name, &values))
            }
            _ => {
                let values = self.values(operands)?;
                functions::apply(name, &values).ok_or_else(|| mismatch(name, &values))
            }
        }
    }

    /// Runs a function that has a predicate. `None` if its other operands do not fit.
    fn iterate(&mut self, name: &str, operands: &[Value], body: &Node) -> Result<Option<Value>> {
        let [Array(items), rest @ ..] = operands else {
            return Ok(None);
        };
        let mut run =
            |at: usize, acc| self.value_with([items[at].clone(), Int(at as i64), acc], body);
        let mut positions = 0..items.len();
        Ok(match (name, rest) {
            ("reduce", [first]) => Some(positions.try_fold(first.clone(), |acc, at| run(at, acc))?),
            ("reduce", []) if positions.next().is_some() => {
                Some(positions.try_fold(items[0].clone(), |acc, at| run(at, acc))?)
            }
            ("map" | "sum" | "count", []) | ("sortBy", _) => {
                let results = positions.map(|at| run(at, Nil)).collect::<Result<_>>()?;
                match name {
                    "map" => Some(Array(results)),
                    "sortBy" => functions::sort(items, &results, rest),
                    _ => functions::apply(name, &[Array(results)]),
                }
            }
            ("reduce", _) | (_, [_, ..]) => None,
            _ => Some(search(name, items, |at| truth(name, run(at, Nil)?))?),
        })
    }
}

/// Runs a function that looks for items, and tests no more of them than its answer needs.
fn search(
    name: &str,
    items: &[Value],
    mut test: impl FnMut(usize) -> Result<bool>,
) -> Result<Value> {
    let (mut found, backwards) = (Vec::new(), name.starts_with("findLast"));
    for step in 0..items.len() {
        let at = if backwards {
            items.len() - 1 - step
        } else {
            step
        };
        // `all` looks for an item that fails.
        if test(at)? != (name == "all") {
            found.push(at);
            if name != "filter" && (name != "one" || found.len() == 2) {
                break;
            }
        }
    }
    Ok(match name {
        "all" | "none" => Bool(found.is_empty()),
        "any" | "one" => Bool(found.len() == 1),
        "find" | "findLast" => found.pop().map_or(Nil, |at| items[at].clone()),
        "findIndex" | "findLastIndex" => found.pop().map_or(Nil, |at| Int(at as i64)),
        _ => Array(found.iter().map(|at| items[*at].clone()).collect()),
    })
}

fn truth(name: &str, value: Value) -> Result<bool> {
    match value {
        Bool(holds) => Ok(holds),
        other => Err(mismatch(name, &[other])),
    }
}
