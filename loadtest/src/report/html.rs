//! A page that needs no other file and no script.

use super::{
    Report,
    plot::plot,
    table::{Row, Table},
};

const STYLE: &str = include_str!("page.css");

pub fn page(reports: &[&Report]) -> String {
    let command = reports.first().map_or("", |report| &report.command);
    let title = format!("shoal-loadtest {}", escape(command));
    let each = |part: fn(&Report) -> String| reports.iter().copied().map(part).collect::<String>();
    format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <title>{title}</title><style>{STYLE}</style>\n<h1>{title}</h1>\n{}{}\
         <h2>Figures</h2>{}{}</html>\n",
        each(verdict),
        each(memory),
        figures(&Table::of(reports)),
        each(setting),
    )
}

fn verdict(report: &Report) -> String {
    format!(
        "<p class=\"verdict {}\"><b>{}</b>: {}</p>\n",
        class(Some(report.has_passed())),
        escape(&report.label),
        escape(&report.verdict()),
    )
}

fn memory(report: &Report) -> String {
    let plot = plot(report).unwrap_or("<p>No process was measured.</p>".into());
    format!("<h2>Memory: {}</h2>\n{plot}\n", escape(&report.label))
}

fn figures(table: &Table) -> String {
    let header = table.header.iter();
    let header: String = header.map(|it| format!("<th>{}", escape(it))).collect();
    let span = table.header.len() + 1;
    let groups = table.groups.iter().map(|group| {
        let rows: String = group.rows.iter().map(row).collect();
        let title = escape(&group.title);
        format!("<tbody><tr><th colspan=\"{span}\">{title}\n{rows}")
    });
    let groups: String = groups.collect();
    format!("<table><thead><tr><th>{header}{groups}</table>\n")
}

fn row(row: &Row) -> String {
    let cell = |(text, met): (String, _)| format!("<td class=\"{}\">{}", class(met), escape(&text));
    let cells: String = row.cells().into_iter().map(cell).collect();
    let (name, note) = (escape(&row.name), escape(row.note()));
    format!("<tr><td>{name}<small>{note}</small>{cells}\n")
}

fn setting(report: &Report) -> String {
    let entry = |(key, text): &(String, String)| format!("<dt>{}<dd>{}", escape(key), escape(text));
    let entries: String = report.setting.iter().map(entry).collect();
    let label = escape(&report.label);
    format!("<h2>Setting: {label}</h2><dl>{entries}</dl>\n")
}

fn class(met: Option<bool>) -> &'static str {
    met.map_or("", |met| if met { "met" } else { "missed" })
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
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
