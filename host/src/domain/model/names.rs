//! The names that Kubernetes makes up for an owner's pods.

use super::Owner;

/// Kubernetes cuts a prefix to this before it adds five letters.
const MAX_GENERATED_PREFIX: usize = 58;

pub fn prefix_of(owner: &Owner) -> String {
    let longest = if owner.is_stateful_set() { usize::MAX } else { MAX_GENERATED_PREFIX };
    owner.name.chars().chain(['-']).take(longest).collect()
}

/// Whether the evictions gate knows this name by the owner's prefix.
pub fn prefix_covers(owner: &Owner, name: &str) -> bool {
    let is_generated = |end: &str| {
        let Some((start, letters)) = end.split_at_checked(end.len().saturating_sub(5)) else { return false };
        // A long name leaves room for only a part of the hash.
        let (hash, shortest) = start.strip_suffix('-').map_or((start, 0), |hash| (hash, 4));
        (shortest..=10).contains(&hash.len()) && is_made_of(hash, "456789bcdf") && is_random_end(letters)
    };
    name.strip_prefix(&prefix_of(owner)).is_some_and(is_generated)
}

/// Whether this controller could have made the name up.
pub fn is_named_after(controller: &Owner, name: &str) -> bool {
    name.strip_prefix(&prefix_of(controller)).is_some_and(is_random_end)
}

fn is_random_end(letters: &str) -> bool {
    letters.len() == 5 && is_made_of(letters, "bcdfghjklmnpqrstvwxz2456789")
}

fn is_made_of(text: &str, alphabet: &str) -> bool {
    text.chars().all(|letter| alphabet.contains(letter))
}
