//! A page that needs no other file and no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Report, plot::plot, table::Table};

pub fn page(reports: &[&Report]) -> String {
    let command = reports.first().map_or("", |report| &report.command);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "shoal-loadtest " (command) }
            style { (PreEscaped(include_str!("page.css"))) }
            h1 { "shoal-loadtest " (command) }
            @for report in reports {
                p.verdict.(class(Some(report.has_passed()))) {
                    b { (report.label) } ": " (report.verdict())
                }
            }
            @for report in reports {
                h2 { "Memory: " (report.label) }
                (plot(report).unwrap_or(html! { p { "No process was measured." } }))
            }
            h2 { "Figures" }
            (figures(&Table::of(reports)))
            @for report in reports {
                h2 { "Setting: " (report.label) }
                dl { @for (key, text) in &report.setting { dt { (key) } dd { (text) } } }
            }
        }
    };
    page.into_string()
}

fn figures(table: &Table) -> Markup {
    html! {
        table {
            thead { tr { th {} @for title in &table.header { th { (title) } } } }
            @for group in &table.groups {
                tbody {
                    tr { th colspan=(table.header.len() + 1) { (group.title) } }
                    @for row in &group.rows {
                        tr {
                            td { (row.name) small { (row.note()) } }
                            @for (text, met) in row.cells() { td.(class(met)) { (text) } }
                        }
                    }
                }
            }
        }
    }
}

fn class(met: Option<bool>) -> &'static str {
    met.map_or("", |met| if met { "met" } else { "missed" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Figure, Section};

    #[test]
    fn names_and_errors_stay_text() {
        let text = || "<script>".to_owned();
        let report = Report {
            command: text(),
            label: text(),
            setting: vec![(text(), text())],
            cut_short: Some(text()),
            sections: vec![Section {
                title: text(),
                began: 0.0,
                figures: vec![Figure::count(text(), 1).note(text())],
            }],
            memory: [(text(), vec![(0.0, 1.0), (1.0, 2.0)])].into(),
        };
        for page in [page(&[&report]), page(&[&report, &report])] {
            assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
        }
    }
}
