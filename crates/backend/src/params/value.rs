//! The types that a parameter can have, and how people write them.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use crate::Secret;

/// Why a text is no value, worded to follow the parameter's name: "must be a number".
/// It never quotes the text, which may be secret.
pub type Invalid = Cow<'static, str>;

pub trait Value: Sized {
    /// Whether the text may hold a secret even in the metadata, and so is never quoted.
    const SENSITIVE: bool = false;

    /// What the reference calls this type.
    fn format() -> String;

    /// `text` is trimmed.
    fn parse(text: &str) -> Result<Self, Invalid>;

    /// The value of a parameter that is not set; `None` makes it required.
    fn absent() -> Option<Self> {
        None
    }

    /// What stands in for a parameter that is not set, or is zero, where a formula makes it moot.
    fn moot() -> Option<Self> {
        None
    }
}

impl<T: Value> Value for Option<T> {
    const SENSITIVE: bool = T::SENSITIVE;

    fn format() -> String {
        T::format()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        T::parse(text).map(Some)
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

impl Value for String {
    fn format() -> String {
        "text".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        Ok(text.into())
    }
}

impl Value for Secret {
    const SENSITIVE: bool = true;

    fn format() -> String {
        "secret".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        Ok(text.into())
    }
}

impl Value for bool {
    fn format() -> String {
        "boolean".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "t" | "1" => Ok(true),
            "false" | "f" | "0" => Ok(false),
            _ => Err("must be true or false".into()),
        }
    }
}

impl Value for f64 {
    fn format() -> String {
        "number".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or("must be a number".into())
    }
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Value for $type {
            fn format() -> String {
                "integer".into()
            }

            fn parse(text: &str) -> Result<Self, Invalid> {
                Self::try_from(whole(text)?)
                    .map_err(|_| format!("must be from {} to {}", Self::MIN, Self::MAX).into())
            }
        }
    )+};
}

integers!(i32, i64, u16, u32, u64);

/// Also takes `10.0` and `1e+06`, which is how templates often render integers.
fn whole(text: &str) -> Result<i128, Invalid> {
    let rendered = || {
        text.parse()
            .ok()
            .filter(|number: &f64| number.fract() == 0.0)
    };
    let number = text
        .parse()
        .ok()
        .or_else(|| rendered().map(|number| number as i128));
    number.ok_or("must be a whole number".into())
}

/// The value per replica that an autoscaler aims for. It divides by this, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target(f64);

impl Target {
    pub fn new(target: f64) -> Result<Self, Invalid> {
        if target.is_finite() && target >= 0.001 {
            Ok(Self(target))
        } else {
            Err("must be above zero (at least 0.001)".into())
        }
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl Value for Target {
    fn format() -> String {
        "number above 0".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        Self::new(f64::parse(text)?)
    }

    fn moot() -> Option<Self> {
        Some(Self(1.0))
    }
}

impl Value for Duration {
    fn format() -> String {
        "duration".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let milliseconds = u64::parse(text).ok().map(Self::from_millis);
        milliseconds
            .or_else(|| go_duration(text))
            .ok_or("must be a duration such as 30s or 1m30s, or a number of milliseconds".into())
    }
}

fn go_duration(text: &str) -> Option<Duration> {
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    let mut total = Duration::ZERO;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let seconds = match unit.trim() {
            "ns" => 1e-9,
            "us" | "µs" | "μs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        let part = Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()?;
        total = total.checked_add(part)?;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

impl<T: Value> Value for Vec<T> {
    const SENSITIVE: bool = T::SENSITIVE;

    fn format() -> String {
        format!("list of {}", T::format())
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        if !text.is_empty() && items(text).next().is_none() {
            return Err("must list at least one item".into());
        }
        let parse = |item| T::parse(item).map_err(|why| format!("has an item that {why}").into());
        items(text).map(parse).collect()
    }
}

/// `name=value,name=value`. A value may hold further `=` signs.
pub type Pairs = BTreeMap<String, String>;

pub type JsonObject = serde_json::Map<String, serde_json::Value>;

impl Value for JsonObject {
    fn format() -> String {
        "JSON".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        serde_json::from_str(text).map_err(|_| "must be a JSON object".into())
    }
}

impl Value for Pairs {
    const SENSITIVE: bool = true;

    fn format() -> String {
        "pairs".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let pair = |item: &str| match item.split_once('=') {
            Some((name, value)) if !name.is_empty() => {
                Ok((name.trim().into(), value.trim().into()))
            }
            _ => Err("must be written as name=value,name=value".into()),
        };
        items(text).map(pair).collect()
    }
}
