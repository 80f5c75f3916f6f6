//! A set of ordinals, kept and stored as ranges, so that a large StatefulSet's is as small as a small one's.

use std::ops::Range;

use itertools::Itertools;
use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

/// No cluster has as many pods. This bounds what an edited Guard can make the host count through.
const MAX_STORED: u64 = 1_000_000;

/// It is stored as text, such as `0-2,5`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "String")]
pub struct OrdinalSet(RangeSet<u64>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "ordinals, such as 0-2,5")]
enum Stored {
    Ranges(String),
    Listed(Vec<u32>),
}

fn only(ordinal: u32) -> Range<u64> {
    ordinal.into()..u64::from(ordinal) + 1
}

/// No range reaches past the ordinals that were put in.
fn narrow(range: Range<u64>) -> impl Iterator<Item = u32> {
    range.map(|ordinal| ordinal as u32)
}

impl OrdinalSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, ordinal: &u32) -> bool {
        self.0.contains(&(*ordinal).into())
    }

    pub fn insert(&mut self, ordinal: u32) {
        self.0.insert(only(ordinal));
    }

    pub fn remove(&mut self, ordinal: u32) {
        self.0.remove(only(ordinal));
    }

    /// As many of these as can be stored, with room for a set's other ordinals.
    pub fn of_range(Range { start, end }: Range<u32>) -> Self {
        let range = u64::from(start)..u64::from(end).min(u64::from(start) + MAX_STORED / 2);
        Self(Some(range).filter(|range| !range.is_empty()).into_iter().collect())
    }

    pub fn add_all(&mut self, others: &Self) {
        self.0.extend(others.0.iter().cloned());
    }

    /// Lowest first, as are all that follow.
    pub fn outside(&self, range: Range<u32>) -> impl Iterator<Item = u32> + use<> {
        let mut rest = self.0.clone();
        if !range.is_empty() {
            rest.remove(range.start.into()..range.end.into());
        }
        rest.into_iter().flat_map(narrow)
    }

    pub fn without(&self, others: &Self) -> impl Iterator<Item = u32> + use<> {
        let mut rest = self.0.clone();
        others.0.iter().for_each(|range| rest.remove(range.clone()));
        rest.into_iter().flat_map(narrow)
    }

    /// The parts of this range that it lacks.
    pub fn gaps(&self, range: Range<u32>) -> Vec<Range<u32>> {
        self.0.gaps(&(range.start.into()..range.end.into())).map(|gap| gap.start as u32..gap.end as u32).collect()
    }
}

impl FromIterator<u32> for OrdinalSet {
    fn from_iter<T: IntoIterator<Item = u32>>(ordinals: T) -> Self {
        Self(ordinals.into_iter().map(only).collect())
    }
}

impl From<OrdinalSet> for String {
    fn from(set: OrdinalSet) -> Self {
        let spell = |range: &Range<u64>| [range.start, range.end - 1].iter().dedup().join("-");
        set.0.iter().map(spell).join(",")
    }
}

impl TryFrom<Stored> for OrdinalSet {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        let text = match stored {
            Stored::Listed(ordinals) => return Ok(ordinals.into_iter().collect()),
            Stored::Ranges(text) => text,
        };
        let parse = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(only(first.parse().ok()?).start..only(last.parse().ok()?).end).filter(|range| !range.is_empty())
        };
        let ranges: Option<RangeSet<u64>> = text.split_terminator(',').map(parse).collect();
        let is_bounded = |ranges: &RangeSet<u64>| ranges.iter().map(|it| it.end - it.start).sum::<u64>() <= MAX_STORED;
        ranges.filter(is_bounded).map(Self).ok_or(format!("expected up to {MAX_STORED} ordinals, such as 0-2,5"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn it_is_stored_as_ranges_and_a_list_still_opens() {
        let set: OrdinalSet = from_value(json!([0, 1, 2, 5, u32::MAX])).unwrap();
        assert_eq!(json!(set), "0-2,5,4294967295");
        assert_eq!(from_value::<OrdinalSet>(json!(set)).unwrap(), set);
        assert_eq!((Vec::from_iter(set.outside(1..6)), set.gaps(0..7)), (vec![0, u32::MAX], vec![3..5, 6..7]));
        for damaged in ["2-1", "0-4000000000", "a", "1-", "4294967296"] {
            assert!(from_value::<OrdinalSet>(json!(damaged)).is_err(), "{damaged}");
        }
    }
}
