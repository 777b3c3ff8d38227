//! The time zone of a schedule.

use jiff::tz::TimeZone;
use shoal_backend::params::{Invalid, Value};

pub(super) struct Zone {
    /// As it was written, for the metric's name.
    pub name: Box<str>,
    pub rules: TimeZone,
}

impl Value for Zone {
    fn format() -> String {
        "time zone".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        // Go's name for the process's own zone, which in KEDA's image is UTC.
        let known = TimeZone::get(if text == "Local" { "UTC" } else { text }).ok();
        let rules = known
            .filter(|rules| !rules.is_unknown())
            .ok_or("must be an IANA time zone, such as Europe/Paris or UTC")?;
        Ok(Self {
            name: text.into(),
            rules,
        })
    }
}
