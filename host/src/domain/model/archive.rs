//! The departures of one workload that its Guard does not have: the older ones, and those that nothing held.

use serde::{Deserialize, Serialize};

use super::{Ending, PastDeparture, Time};

/// At their largest, these fill a third of what the API server stores of one object.
pub const MAX_ARCHIVED: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Archive {
    /// Oldest first.
    pub departures: Vec<PastDeparture>,
    /// Departures up to this time have been dropped to make room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_until: Option<Time>,
}

impl Archive {
    /// Several parts of the host may tell of one departure, and the account that knows most stays.
    pub fn add(&mut self, departures: impl IntoIterator<Item = PastDeparture>) {
        for new in departures {
            let mut rivals = self.departures.iter().filter(|known| known.uid == new.uid);
            if !rivals.any(|known| *known == new || supersedes(known, &new)) {
                self.departures.retain(|known| known.uid != new.uid || !supersedes(&new, known));
                self.departures.push(new);
            }
        }
        self.departures.sort_by_key(PastDeparture::ended_at);
    }

    pub fn trim(&mut self) {
        let dropped = self.departures.drain(..self.departures.len().saturating_sub(MAX_ARCHIVED));
        self.dropped_until = dropped.map(|past| past.ended_at()).max().max(self.dropped_until);
    }
}

fn supersedes(one: &PastDeparture, other: &PastDeparture) -> bool {
    match (one.ending(), other.ending()) {
        (Ending::CalledOff, _) | (_, Ending::CalledOff) => false,
        (own, others) if own.is_observed() != others.is_observed() => false,
        (own, others) if own.is_observed() => own >= others,
        _ => other.summary.held_from.is_none(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::model::{Cause, Summary, word};

    fn past(uid: &str, outcome: &str, at: u64) -> PastDeparture {
        let summary = Summary { held_until: Some(Time(at)), ..Summary::default() };
        PastDeparture { pod: "db-0".into(), uid: uid.into(), cause: Cause::Eviction, outcome: outcome.into(), summary }
    }

    fn held(mut past: PastDeparture) -> PastDeparture {
        past.summary = Summary { held_from: Some(Time(0)), why: word::AGREED.into(), ..past.summary };
        past
    }

    #[test]
    fn one_departure_is_kept_once_in_whichever_order_it_is_told() {
        let mut told = vec![
            held(past("a", "called-off", 1)),
            past("a", "unasked", 2),
            held(past("a", "replaced", 3)),
            past("b", "cannot-tell", 4),
            past("b", "would-go", 5),
            past("c", "would-go", 6),
            past("c", "would-hold", 7),
        ];
        for _ in 0..2 {
            let mut archive = Archive::default();
            archive.add([told.clone(), told.clone()].concat());
            let outcomes = Vec::from_iter(archive.departures.iter().map(|past| past.outcome.as_str()));
            assert_eq!(outcomes, ["called-off", "replaced", "cannot-tell", "would-hold"]);
            told.reverse();
        }
    }

    #[test]
    fn the_oldest_make_room_and_it_says_until_when() {
        let mut archive = Archive::default();
        archive.add((0..300).map(|n| past(&n.to_string(), "unasked", n)));
        archive.trim();
        assert_eq!((archive.departures.len(), archive.dropped_until), (MAX_ARCHIVED, Some(Time(43))));
    }

    #[test]
    fn what_the_last_release_stored_as_a_clean_exit_is_told_apart() {
        for (why, ending) in [
            ("its policies agreed; db: it is drained", Ending::Drained),
            ("no policy had a say in it", Ending::Passed),
            ("admin released it; db: 1 job left", Ending::Released),
            ("a deadline or --max-eviction-hold overruled its policies", Ending::Overruled),
            ("it went without a verdict, as when it is forced, preempted or loses its node", Ending::Unasked),
        ] {
            let mut stored = past("a", "replaced", 1);
            stored.summary.why = why.into();
            assert_eq!(stored.ending(), ending, "{why}");
        }
    }
}
