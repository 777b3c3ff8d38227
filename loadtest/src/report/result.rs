//! What a run found, in the form that is stored as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Figure;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Report {
    pub command: String,
    /// What the run is called in a comparison.
    pub label: String,
    /// The command line, the machine and the like.
    pub setting: Vec<(String, String)>,
    /// Why the run ended before it was done.
    pub cut_short: Option<String>,
    pub sections: Vec<Section>,
    /// By process: seconds into the run, and MiB.
    pub memory: BTreeMap<String, Vec<(f64, f64)>>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Section {
    pub title: String,
    /// Seconds into the run.
    pub began: f64,
    pub figures: Vec<Figure>,
}

impl Report {
    pub fn misses(&self) -> usize {
        self.judgements().filter(|met| !met).count()
    }

    fn judgements(&self) -> impl Iterator<Item = bool> {
        let figures = self.sections.iter().flat_map(|section| &section.figures);
        figures.filter_map(Figure::meets_bar)
    }

    pub fn has_passed(&self) -> bool {
        self.cut_short.is_none() && self.misses() == 0
    }

    pub fn verdict(&self) -> String {
        let bars = self.judgements().count();
        let tally = match self.misses() {
            0 => format!("{bars} of {bars} bars met."),
            misses => format!("{misses} of {bars} bars MISSED."),
        };
        match &self.cut_short {
            Some(why) => format!("Cut short, with {tally} The cause: {why}"),
            None => tally,
        }
    }
}
