//! A StatefulSet's claims, indexed so that a plan looks only at those that may need a change.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use rpds::RedBlackTreeMapSync as Map;

use super::visits::visit;
use super::{Anchor, Claim, split_ordinal};

type ByOrdinal = Map<u32, Arc<Claim>>;

/// Copies share their memory.
#[derive(Clone, Debug, Default)]
pub struct Claims {
    /// By the claims' name without the ordinal, so one for each template.
    stems: Map<String, Stem>,
}

#[derive(Clone, Debug, Default)]
struct Stem {
    all: ByOrdinal,
    unusual: ByOrdinal,
    anchored: ByOrdinal,
    bare: ByOrdinal,
}

fn stem_of(name: &str) -> &str {
    split_ordinal(name).map_or(name, |(stem, _)| stem)
}

impl Claims {
    pub fn put(&mut self, claim: Claim) {
        let claim = Arc::new(claim);
        let is_unusual = claim.pod_owner.is_some() || claim.kept.is_some() || claim.anchor == Anchor::UntilSetGoes;
        let is_in = [true, is_unusual, claim.anchor.is_hosts(), claim.anchor == Anchor::None && !claim.terminating];
        self.change(&claim.name, |at, index| match is_in[at] {
            true => index.insert_mut(claim.ordinal, claim.clone()),
            false => _ = index.remove_mut(&claim.ordinal),
        });
    }

    pub fn remove(&mut self, claim: &Claim) {
        self.change(&claim.name, |_, index| _ = index.remove_mut(&claim.ordinal));
    }

    fn change(&mut self, name: &str, change: impl Fn(usize, &mut ByOrdinal)) {
        let (name, mut stem) = (stem_of(name), self.stems.get(stem_of(name)).cloned().unwrap_or_default());
        let Stem { all, unusual, anchored, bare } = &mut stem;
        [all, unusual, anchored, bare].into_iter().enumerate().for_each(|(at, index)| change(at, index));
        if stem.all.is_empty() { _ = self.stems.remove_mut(name) } else { self.stems.insert_mut(name.into(), stem) }
    }

    /// Those whose names are one of these and an ordinal.
    pub fn of_stems(&self, stems: impl Iterator<Item = String>) -> Self {
        Self { stems: stems.filter_map(|name| Some((name.clone(), self.stems.get(&name)?.clone()))).collect() }
    }

    pub fn get(&self, name: &str) -> Option<&Claim> {
        let (stem, ordinal) = split_ordinal(name)?;
        self.stems.get(stem)?.all.get(&ordinal).map(Arc::as_ref)
    }

    fn within(
        &self,
        index: fn(&Stem) -> &ByOrdinal,
        ordinals: impl RangeBounds<u32> + Clone,
    ) -> impl Iterator<Item = &Claim> {
        self.stems.values().flat_map(move |stem| index(stem).range(ordinals.clone())).map(visit).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.within(|stem| &stem.all, ..)
    }

    pub fn at(&self, ordinal: u32) -> impl Iterator<Item = &Claim> {
        self.within(|stem| &stem.all, ordinal..=ordinal)
    }

    pub fn outside(&self, ordinals: Range<u32>) -> impl Iterator<Item = &Claim> {
        self.within(|stem| &stem.all, ..ordinals.start).chain(self.within(|stem| &stem.all, ordinals.end..))
    }

    /// Those that a pod owns, that someone has given up, or that are anchored only until their set goes.
    pub fn unusual(&self) -> impl Iterator<Item = &Claim> {
        self.within(|stem| &stem.unusual, ..)
    }

    /// Those that the host has anchored. If there are `ordinals`, only the claims that have them.
    pub fn anchored(&self, ordinals: Option<Range<u32>>) -> impl Iterator<Item = &Claim> {
        let bounds = |range: Range<u32>| (Included(range.start), Excluded(range.end));
        self.within(|stem| &stem.anchored, ordinals.map_or((Unbounded, Unbounded), bounds))
    }

    /// Those that have no anchor, and could be given one.
    pub fn bare(&self, ordinals: Range<u32>) -> impl Iterator<Item = &Claim> {
        self.within(|stem| &stem.bare, ordinals)
    }
}

impl FromIterator<Claim> for Claims {
    fn from_iter<T: IntoIterator<Item = Claim>>(claims: T) -> Self {
        let mut all = Self::default();
        claims.into_iter().for_each(|claim| all.put(claim));
        all
    }
}
