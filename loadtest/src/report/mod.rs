//! What a run found, in the form that is stored as JSON, and the ways to show it.

pub mod compare;
mod figure;
mod html;
mod journal;
mod plot;
mod table;

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use self::{
    figure::{Figure, Unit},
    journal::Journal,
};

const JSON: &str = "result.json";
const HTML: &str = "report.html";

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
    /// Reads a result's JSON file, given that or its folder.
    pub fn load(path: &Path) -> Result<Self> {
        let path = match path.is_dir() {
            true => path.join(JSON),
            false => path.to_owned(),
        };
        let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        serde_json::from_slice(&text).with_context(|| format!("{} is no result", path.display()))
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        write(folder, JSON, &serde_json::to_string(self)?)?;
        write(folder, HTML, &html::page(&[self]))
    }

    pub fn print(&self, folder: &Path) {
        println!("\n{}\n{}", table::Table::of(&[self]), self.verdict());
        for file in [JSON, HTML] {
            println!("  {}", folder.join(file).display());
        }
    }

    pub fn misses(&self) -> usize {
        self.judgements().filter(|met| !met).count()
    }

    fn judgements(&self) -> impl Iterator<Item = bool> {
        let figures = self.sections.iter().flat_map(|section| &section.figures);
        figures.filter_map(Figure::meets_bar)
    }

    fn has_passed(&self) -> bool {
        self.cut_short.is_none() && self.misses() == 0
    }

    fn verdict(&self) -> String {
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

fn write(folder: &Path, name: &str, text: &str) -> Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}
