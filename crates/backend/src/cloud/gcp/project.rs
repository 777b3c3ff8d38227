//! The id of a Google Cloud project.

use crate::params::{Invalid, Value};

/// A project's id, safe as a segment of a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Project(String);

impl Project {
    pub fn id(&self) -> &str {
        &self.0
    }
}

impl Value for Project {
    fn format() -> String {
        "project id".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        // Old projects are named like `example.com:shop`.
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-.:".contains(c);
        let starts_well = text.starts_with(|c: char| c.is_ascii_lowercase());
        if starts_well && text.len() <= 255 && text.chars().all(allowed) {
            Ok(Self(text.into()))
        } else {
            Err("must be a project's id, such as my-project".into())
        }
    }
}
