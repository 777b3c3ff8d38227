//! The figures of one run, or of two side by side, as rows for a terminal or a page.

use std::fmt;

use super::{Figure, Report};

pub struct Table {
    pub header: Vec<String>,
    pub groups: Vec<Group>,
}

pub struct Group {
    pub title: String,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub name: String,
    /// One for each run, if it has this figure.
    pub figures: Vec<Option<Figure>>,
}

impl Table {
    pub fn of(reports: &[&Report]) -> Self {
        let mut groups = Vec::<Group>::new();
        for (column, report) in reports.iter().enumerate() {
            for section in &report.sections {
                for figure in &section.figures {
                    let new_group = || Group {
                        title: section.title.clone(),
                        rows: Vec::new(),
                    };
                    let group = entry(&mut groups, |it| it.title == section.title, new_group);
                    let new_row = || Row {
                        name: figure.name.clone(),
                        figures: vec![None; reports.len()],
                    };
                    let row = entry(&mut group.rows, |it| it.name == figure.name, new_row);
                    row.figures[column] = Some(figure.clone());
                }
            }
        }
        let header = match reports {
            [first, second] => vec![&first.label, &second.label, "Ratio", "Bar"],
            _ => vec!["Measured", "Bar", "Verdict"],
        };
        let header = header.into_iter().map(String::from).collect();
        Self { header, groups }
    }
}

fn entry<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let position = items.iter().position(is_it).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    });
    &mut items[position]
}

impl Row {
    /// The cells under the header, each with the verdict that it carries.
    pub fn cells(&self) -> Vec<(String, Option<bool>)> {
        let bars = self.figures.iter().flatten().map(Figure::bar_shown);
        let bar = (bars.max().unwrap_or_default(), None);
        match &self.figures[..] {
            [Some(figure)] => {
                let met = figure.meets_bar();
                let word = met.map_or("", |met| if met { "met" } else { "MISSED" });
                vec![(figure.shown(), None), bar, (word.into(), met)]
            }
            figures => {
                let cell = |figure: &Option<Figure>| match figure {
                    Some(figure) => (figure.shown(), figure.meets_bar()),
                    None => ("-".into(), None),
                };
                let ratio = self.ratio().map(|ratio| format!("{ratio:.2}×"));
                let ratio = (ratio.unwrap_or_default(), None);
                figures.iter().map(cell).chain([ratio, bar]).collect()
            }
        }
    }

    /// Only for a single run, since two runs' notes would not fit.
    pub fn note(&self) -> &str {
        match &self.figures[..] {
            [Some(figure)] => &figure.note,
            _ => "",
        }
    }

    /// The second run's value over the first's.
    fn ratio(&self) -> Option<f64> {
        let value = |column: usize| self.figures.get(column)?.as_ref()?.value;
        Some(value(1)? / value(0)?).filter(|ratio| ratio.is_finite())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.groups.iter().flat_map(|group| &group.rows);
        let width = rows.map(|row| row.name.chars().count()).max().unwrap_or(0);
        write!(f, "  {:width$}", "")?;
        for title in &self.header {
            write!(f, " {title:>13}")?;
        }
        writeln!(f)?;
        for group in &self.groups {
            writeln!(f, "{}", group.title)?;
            for row in &group.rows {
                let cells = row.cells().into_iter();
                let cells: String = cells.map(|(text, _)| format!(" {text:>13}")).collect();
                let line = format!("  {:width$}{cells}  {}", row.name, row.note());
                writeln!(f, "{}", line.trim_end())?;
            }
        }
        Ok(())
    }
}
