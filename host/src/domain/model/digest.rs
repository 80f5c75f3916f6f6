//! A number that stands for some facts. It is never stored, so it may differ between builds.

use std::hash::{DefaultHasher, Hash, Hasher};

pub fn digest(facts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    facts.hash(&mut hasher);
    hasher.finish()
}
