//! Finds a sample in Prometheus' text format. A selector and a sample's line share their grammar.

use std::borrow::Cow;

use shoal_backend::params::Invalid;

use crate::kinds::document::Fault;

const NAME: &str = "__name__";

pub(super) struct Selector {
    name: String,
    labels: Vec<(String, String)>,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let mut cursor = Cursor(text);
        let series = cursor.series().filter(|_| cursor.0.trim().is_empty());
        let series = series.ok_or(r#"must be a series, such as depth or depth{queue="mail"}"#)?;
        let labels = series.labels.into_iter().map(|label| {
            // KEDA takes every operator for `=`, so a pattern that is plain text works there.
            let is_plain = !label.value.contains(|c| r"\*+?|^$()[]{}".contains(c));
            match label.operator {
                "=" => Ok((label.name.into(), label.value.into())),
                "=~" if is_plain => Ok((label.name.into(), label.value.into())),
                _ => Err("may only match labels with ="),
            }
        });
        Ok(Self {
            name: series.name.into(),
            labels: labels.collect::<Result<_, _>>()?,
        })
    }

    /// The first sample that matches.
    pub fn find(&self, body: &str) -> Result<f64, Fault> {
        for (number, line) in (1..).zip(body.lines().map(str::trim)) {
            if let Some(comment) = line.strip_prefix('#') {
                let is_summary = comment
                    .split_whitespace()
                    .eq(["TYPE", &self.name, "summary"]);
                if is_summary && !self.labels.iter().any(|(name, _)| name == "quantile") {
                    return Err(Fault::NotANumber("a summary of several quantiles"));
                }
            } else if !line.is_empty() {
                let (series, value) = Cursor(line).sample().ok_or_else(|| {
                    Fault::unreadable(format!(
                        "is not in Prometheus' text format at line {number}"
                    ))
                })?;
                if self.matches(&series) {
                    return Ok(value);
                }
            }
        }
        Err(Fault::Missing)
    }

    fn matches(&self, series: &Series) -> bool {
        let has = |(name, value): &(String, String)| {
            series
                .labels
                .iter()
                .any(|label| label.name == *name && label.value == *value)
        };
        series.name == self.name && self.labels.iter().all(has)
    }
}

struct Series<'a> {
    name: Cow<'a, str>,
    labels: Vec<Label<'a>>,
}

struct Label<'a> {
    name: Cow<'a, str>,
    operator: &'static str,
    value: Cow<'a, str>,
}

/// The text that is still to be read.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn sample(mut self) -> Option<(Series<'a>, f64)> {
        let series = self.series()?;
        // A timestamp or an exemplar may follow.
        let value = self.0.split_whitespace().next()?.parse().ok()?;
        Some((series, value))
    }

    /// `name`, `name{label="value"}`, or with any characters in the names, `{"name", "label"="value"}`.
    fn series(&mut self) -> Option<Series<'a>> {
        let (mut metric, mut labels) = (self.word(), Vec::new());
        let mut open = self.eat("{");
        while open && !self.eat("}") {
            let name = self.word().or_else(|| self.quoted())?;
            match ["=~", "!~", "!=", "="]
                .into_iter()
                .find(|one| self.eat(one))
            {
                None if metric.is_none() => metric = Some(name),
                None => return None,
                Some("=") if name == NAME && metric.is_none() => metric = Some(self.quoted()?),
                Some(operator) => {
                    let value = self.quoted()?;
                    labels.push(Label {
                        name,
                        operator,
                        value,
                    });
                }
            }
            if !self.eat(",") {
                self.eat("}").then_some(())?;
                open = false;
            }
        }
        Some(Series {
            name: metric?,
            labels,
        })
    }

    fn eat(&mut self, token: &str) -> bool {
        let rest = self.0.trim_start().strip_prefix(token);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    fn word(&mut self) -> Option<Cow<'a, str>> {
        let text = self.0.trim_start();
        let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_:".contains(c));
        let word = &text[..text.len() - rest.len()];
        self.0 = rest;
        (!word.is_empty()).then_some(word.into())
    }

    fn quoted(&mut self) -> Option<Cow<'a, str>> {
        let mut chars = self.0.trim_start().chars();
        let quote = chars.next().filter(|c| "\"'`".contains(*c))?;
        let (plain, rest) = chars.as_str().split_once(quote)?;
        if quote == '`' || !plain.contains('\\') {
            self.0 = rest;
            return Some(plain.into());
        }
        let mut text = String::new();
        loop {
            text.push(match chars.next()? {
                '\\' => match chars.next()? {
                    'n' => '\n',
                    escaped @ ('\\' | '"' | '\'') => escaped,
                    _ => return None,
                },
                end if end == quote => break,
                other => other,
            });
        }
        self.0 = chars.as_str();
        Some(text.into())
    }
}
