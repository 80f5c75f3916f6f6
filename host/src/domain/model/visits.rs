//! Lets a test count the pods and claims that a plan looks at.

#[cfg(test)]
thread_local! {
    pub static VISITS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

pub(super) fn visit<'a, K, T>((_, object): (K, &'a T)) -> &'a T {
    #[cfg(test)]
    VISITS.set(VISITS.get() + 1);
    object
}
