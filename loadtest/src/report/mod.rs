//! Stores what a run found, and shows it.

pub mod compare;
mod figure;
mod html;
mod journal;
mod plot;
mod result;
mod table;

use std::{fs, path::Path};

use anyhow::{Context, Result};

pub use self::{
    figure::{Figure, Unit},
    journal::Journal,
    result::{Report, Section},
};

const JSON: &str = "result.json";
const HTML: &str = "report.html";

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
}

fn write(folder: &Path, name: &str, text: &str) -> Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}
