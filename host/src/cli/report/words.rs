//! Puts a report into sentences and tables, which the terminal and the page both show.

use super::sums::{Report, Totals, Workload};
use crate::cli::output::table;
use crate::domain::model::{Ending, Millis, PastDeparture, SECOND, Time, spell};

/// A list has this many rows, and `-o json` has them all.
const MAX_LISTED: usize = 20;

pub struct Section {
    pub title: String,
    pub columns: [&'static str; 4],
    pub rows: Vec<[String; 4]>,
}

pub const WORKLOAD_COLUMNS: [&str; 7] =
    ["Workload", "Departures", "Waited", "Longest", "Undrained", "Would hold", "Mostly for"];

pub fn moment(time: Time) -> String {
    Time(time.0 / SECOND * SECOND).to_string()
}

pub fn length(span: Millis) -> String {
    if span == 0 { "-".into() } else { spell(span.div_ceil(SECOND) * SECOND) }
}

pub fn title(report: &Report) -> String {
    let place = report.namespace.as_deref().unwrap_or("all namespaces");
    format!("Departures in {place} since {}", moment(report.since))
}

pub fn sentences(Report { totals, oldest_record, incomplete_until, .. }: &Report) -> Vec<String> {
    let Totals { departures, drained, undrained, observed, called_off, waited, would_hold, cannot_tell, .. } = totals;
    let Some(oldest) = oldest_record else {
        return vec!["No departure is on record. Only the pods that a policy selects are, in any mode.".into()];
    };
    let mut lines = vec![format!("Pods that left: {departures}. Drained: {drained}. Undrained: {undrained}.")];
    let (median, longest) = (length(totals.median_wait_ms), length(totals.longest_wait_ms));
    lines.extend(
        (*waited > 0)
            .then(|| format!("Had to wait: {waited}. The median wait was {median}, and the longest {longest}.")),
    );
    lines.extend((*observed > 0).then(|| {
        format!("Only observed: {observed}. Would have been held: {would_hold}. Cannot tell: {cannot_tell}.")
    }));
    lines.extend((totals.passed > 0).then(|| format!("No policy had a say in: {}.", totals.passed)));
    lines.extend((*called_off > 0).then(|| format!("Called off: {called_off}.")));
    lines.push(format!("The records go back to {}.", moment(*oldest)));
    lines.extend(incomplete_until.map(|time| {
        format!("A busy workload has dropped its records up to {}, so the counts are too low.", moment(time))
    }));
    lines
}

pub fn workload_row(Workload { namespace, workload, totals, .. }: &Workload) -> [String; 7] {
    [
        format!("{namespace}/{workload}"),
        totals.departures.to_string(),
        totals.waited.to_string(),
        length(totals.longest_wait_ms),
        totals.undrained.to_string(),
        if totals.observed > 0 { totals.would_hold.to_string() } else { "-".into() },
        totals.reasons.first().map(|it| it.reason.clone()).unwrap_or_default(),
    ]
}

/// Those that have no rows are left out.
pub fn sections(report: &Report) -> Vec<Section> {
    let pod = |(workload, past): (&Workload, &PastDeparture)| {
        let PastDeparture { pod, cause, summary, .. } = past;
        let what = format!("{cause}, {}", past.ending());
        [moment(past.ended_at()), format!("{}/{pod}", workload.namespace), what, summary.why.clone()]
    };
    let pods = |title: &str, is_meant: fn(Ending) -> bool| {
        let rows = report.listed(is_meant).into_iter().map(pod).collect();
        Section { title: title.into(), columns: ["Time", "Pod", "How", "Why"], rows }
    };
    let sections =
        [pods("Left undrained", Ending::is_undrained), pods("Left while busy", |it| it == Ending::WouldHold)];
    let shorten = |mut section: Section| {
        if section.rows.len() > MAX_LISTED {
            section.title += &format!(", the latest {MAX_LISTED} of {}", section.rows.len());
            section.rows.truncate(MAX_LISTED);
        }
        section
    };
    let reasons = report.totals.reasons.iter().take(MAX_LISTED).map(|it| {
        let share = it.pods * 100 / report.totals.departures.max(1);
        [it.pods.to_string(), format!("{share}%"), length(it.longest_wait_ms), it.reason.clone()]
    });
    let columns = ["Pods", "Share", "Longest", "Reason, such as"];
    let reasons = Section { title: "What pods waited for, or would have".into(), columns, rows: reasons.collect() };
    sections.map(shorten).into_iter().chain([reasons]).filter(|section| !section.rows.is_empty()).collect()
}

pub fn text(report: &Report) -> String {
    let capitals = |table: String| match table.split_once('\n') {
        Some((titles, rows)) => format!("{}\n{rows}", titles.to_uppercase()),
        None => table,
    };
    let mut parts = vec![format!("{}\n{}\n", title(report), sentences(report).join("\n"))];
    parts.extend(table(WORKLOAD_COLUMNS, report.workloads.iter().map(workload_row)).map(capitals));
    for Section { title, columns, rows } in sections(report) {
        parts.extend(table(columns, rows).map(|table| format!("{title}:\n{}", capitals(table))));
    }
    parts.join("\n")
}
