//! Counts a workload's pods once for a whole plan, so that a limit costs only as much as the pods that are down or busy.

use std::collections::BTreeSet;

use crate::domain::model::Pod;

pub struct Census<'a> {
    /// The names of the pods that are available and that nobody has released.
    pub up: BTreeSet<&'a str>,
    /// Those that are not available, whether or not they are on their way out. Leftovers count for nothing.
    pub unavailable: Vec<&'a Pod>,
    /// How many pods the workload wants and does not have.
    pub missing: usize,
}

impl<'a> Census<'a> {
    /// A pod that is being prepared does not serve.
    pub fn serving(&self, busy: &BTreeSet<&str>) -> usize {
        self.up.len() - busy.iter().filter(|name| self.up.contains(*name)).count()
    }

    pub fn down(&self) -> impl Iterator<Item = &'a Pod> {
        self.unavailable.iter().copied().filter(|pod| pod.is_staying())
    }
}
