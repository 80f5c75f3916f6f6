//! All that differs between kinds of workload. Only the files here look inside a view's `set`.

mod other;
mod rules;
mod stateful_set;

pub use rules::{Absence, Kind};

use crate::domain::model::View;

pub fn of<'a>(view: &'a View) -> Box<dyn Kind<'a> + 'a> {
    match &view.set {
        Some(set) => Box::new(stateful_set::StatefulSet { view, set }),
        None => Box::new(other::Other { view }),
    }
}
