//! What do people see? Why each pod waits, in the ledger and in an event whenever that changes, and what became of it.

pub mod forecast;
mod history;
mod problems;
mod status;
#[cfg(test)]
mod tests;
mod unheld;

pub use history::record_unprepared;
pub use unheld::Departed;

use super::facts::Facts;
use super::{Action, Hold, Notice};
use crate::domain::text;

pub fn describe(facts: &mut Facts, actions: &[Action], notices: &mut Vec<Notice>) {
    for index in 0..facts.ledger.procedures.len() {
        let procedure = &facts.ledger.procedures[index];
        let (kind, status) = status::of(facts, procedure);
        let status = text::line(&status, status::MAX_STATUS);
        if let Some(kind) = kind.filter(|_| Hold::gist(&status) != Hold::gist(&procedure.status)) {
            let message = format!("{} ({}): {status}", procedure.pod, procedure.cause);
            notices.push(Notice { warning: kind != "Waiting", ..Notice::of(procedure, kind, message) });
        }
        facts.ledger.procedures[index].status = status;
    }
    let problems = problems::of(facts, actions);
    for problem in problems.iter().filter(|problem| !facts.ledger.problems.contains(problem)) {
        notices.push(Notice { pod: None, warning: true, kind: "Problem", message: problem.clone() });
    }
    facts.ledger.problems = problems;
}
