//! `compare`: two results side by side.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Report, html, table::Table, write};

const PAGE: &str = "comparison.html";

#[derive(clap::Args)]
pub struct Args {
    /// A result's folder or JSON file
    first: PathBuf,

    /// Another. Ratios are this one's figures over the first one's
    second: PathBuf,

    /// The folder for comparison.html
    #[arg(long, default_value = "results")]
    out: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let (first, second) = (Report::load(&args.first)?, Report::load(&args.second)?);
    ensure!(
        first.command == second.command,
        "a result of `{}` has no figure in common with one of `{}`",
        first.command,
        second.command
    );
    let both = [&first, &second];
    println!("{}", Table::of(&both));
    for report in both {
        println!("{}: {}", report.label, report.verdict());
    }
    write(&args.out, PAGE, &html::page(&both))?;
    println!("  {}", args.out.join(PAGE).display());
    Ok(())
}
