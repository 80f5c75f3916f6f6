//! Lets a test count the pods and claims that a plan looks at.

#[cfg(test)]
thread_local! {
    pub static VISITS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

pub(super) fn visit<K, T>((_, object): (K, &T)) -> &T {
    #[cfg(test)]
    VISITS.set(VISITS.get() + 1);
    object
}
