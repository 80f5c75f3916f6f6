//! A report as one page with no script and no outside file. The markup's macro escapes every value.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::sums::{Report, Workload};
use super::words::{self, Section, WORKLOAD_COLUMNS};
use crate::domain::model::{Ending, PastDeparture, Time};

const STYLE: &str = include_str!("page.css");
/// Each kind of mark, as its class and its meaning.
const MARKS: [(&str, &str); 5] = [
    ("undrained", "left undrained"),
    ("busy", "left while busy, in observe mode"),
    ("waited", "waited, and was drained"),
    ("quick", "had nothing to wait for"),
    ("other", "was called off, or cannot be told"),
];

pub fn html(report: &Report) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Offramp: " (words::title(report)) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (words::title(report)) }
                @for sentence in words::sentences(report) { p { (sentence) } }
                @for section in words::sections(report) { (list(&section)) }
                @if !report.workloads.is_empty() { (workloads(report)) }
            }
        }
    };
    page.into_string() + "\n"
}

fn list(Section { title, columns, rows }: &Section) -> Markup {
    html! {
        h2 { (title) }
        table.list {
            thead { tr { @for column in columns { th { (column) } } } }
            tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
        }
    }
}

fn workloads(report: &Report) -> Markup {
    let departures = report.workloads.iter().flat_map(|workload| &workload.departures);
    let from = departures.map(began_at).min().unwrap_or(report.since).max(report.since);
    html! {
        h2 { "Workloads" }
        p.legend { @for (class, meaning) in MARKS { span { i class=(class) {} (meaning) } } }
        table.workloads {
            thead { tr {
                @for column in &WORKLOAD_COLUMNS[..6] { th { (column) } }
                th.axis { span { (words::moment(from)) } span { (words::moment(report.until)) } }
            } }
            tbody { @for workload in &report.workloads { (workload_row(workload, from, report.until)) } }
        }
    }
}

fn workload_row(workload: &Workload, from: Time, until: Time) -> Markup {
    let [name, counts @ .., reason] = words::workload_row(workload);
    let place = |time: Time| (time.since(from) as f64 * 100.0 / until.since(from).max(1) as f64).min(100.0);
    html! {
        tr {
            td { (name) small { (reason) } }
            @for count in counts { td { (count) } }
            td { div.timeline {
                @for past in &workload.departures {
                    @let (start, end) = (place(began_at(past)), place(past.ended_at()));
                    i class=(mark(past)) style=(format!("left:{start:.2}%;width:{:.2}%", end - start)) title=(tip(past)) {}
                }
            } }
        }
    }
}

fn began_at(past: &PastDeparture) -> Time {
    past.summary.held_from.unwrap_or(past.ended_at())
}

fn mark(past: &PastDeparture) -> &'static str {
    match past.ending() {
        ending if ending.is_undrained() => "undrained",
        Ending::WouldHold => "busy",
        Ending::Drained if !past.summary.waited_for.is_empty() => "waited",
        Ending::Drained | Ending::WouldGo => "quick",
        _ => "other",
    }
}

fn tip(past @ PastDeparture { pod, cause, summary, .. }: &PastDeparture) -> String {
    let why = if summary.waited_for.is_empty() { &summary.why } else { &summary.waited_for };
    format!("{} {pod}: {cause}, {}\n{why}", words::moment(past.ended_at()), past.ending())
}
