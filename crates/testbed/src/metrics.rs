//! Reads what a process exports in Prometheus' text format.

use std::{collections::BTreeMap, str::FromStr};

use anyhow::{Context, Error, Result, ensure};

/// One reading of a `/metrics` page.
#[derive(Clone, Debug)]
pub struct Metrics(pub Vec<Sample>);

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

impl Metrics {
    /// The sum of a metric's series. A metric that is missing is an error, not a zero.
    pub fn total(&self, name: &str) -> Result<f64> {
        self.total_where(name, &[])
    }

    /// The sum of a metric's series that have these labels, of which there must be one at least.
    pub fn total_where(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let has = |sample: &Sample, (key, value): &(&str, &str)| {
            sample.labels.get(*key).is_some_and(|found| found == value)
        };
        self.0
            .iter()
            .filter(|sample| sample.name == name && labels.iter().all(|label| has(sample, label)))
            .map(|sample| sample.value)
            .reduce(|sum, value| sum + value)
            .with_context(|| format!("no series of {name} matches {labels:?}"))
    }
}

impl FromStr for Metrics {
    type Err = Error;

    fn from_str(page: &str) -> Result<Self> {
        page.lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|line| sample(line).with_context(|| format!("not a sample: {line}")))
            .collect::<Result<_>>()
            .map(Self)
    }
}

fn sample(line: &str) -> Result<Sample> {
    let (name, mut rest) = line.split_at(line.find(['{', ' ']).context("no value")?);
    let mut labels = BTreeMap::new();
    if let Some(inside) = rest.strip_prefix('{') {
        rest = inside;
        while !rest.starts_with('}') {
            let (key, quoted) = rest.split_once('=').context("a label has no value")?;
            // The format's escapes are a subset of JSON's.
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            let value = strings.next().context("a label has no value")??;
            labels.insert(key.to_owned(), value);
            rest = quoted[strings.byte_offset()..].trim_start_matches(',');
        }
        rest = &rest[1..];
    }
    ensure!(!name.is_empty(), "no name");
    let value = rest.split_whitespace().next().context("no value")?;
    Ok(Sample {
        name: name.to_owned(),
        labels,
        value: value.parse()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = r#"
# TYPE objects gauge
objects{kind="ScaledObject",note="a \"b\", c} 1"} 3
objects{kind="ScaledJob"} 4 1700000000000
objects_limit +Inf
"#;

    #[test]
    fn series_are_summed_by_name_and_labels() {
        let metrics: Metrics = PAGE.parse().unwrap();
        assert_eq!(metrics.total("objects").unwrap(), 7.0);
        assert_eq!(metrics.total("objects_limit").unwrap(), f64::INFINITY);
        let note = [("note", r#"a "b", c} 1"#)];
        assert_eq!(metrics.total_where("objects", &note).unwrap(), 3.0);
    }

    #[test]
    fn what_is_missing_or_malformed_is_an_error() {
        let metrics: Metrics = PAGE.parse().unwrap();
        assert!(metrics.total("object").is_err());
        assert!(metrics.total_where("objects", &[("kind", "Pod")]).is_err());
        for page in ["a", "a{b=\"c\"", "a{b=c} 1", "a one", " 1"] {
            assert!(page.parse::<Metrics>().is_err(), "{page}");
        }
    }
}
