//! Tells a policy that is at fault from one that met a fault. Only the second is loaded again unchanged.

/// Marks a fault that may pass with no change to the policy, such as a registry that is down.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// Why a policy did not load.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// Only a new version of the policy, or new flags, can help.
    #[error(transparent)]
    Refused(anyhow::Error),
    /// The same version may load later.
    #[error(transparent)]
    Transient(anyhow::Error),
}

impl LoadError {
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_))
    }
}

/// A transient fault is known by the [`Unavailable`] at its root.
impl From<anyhow::Error> for LoadError {
    fn from(error: anyhow::Error) -> Self {
        let transient = error.is::<Unavailable>() || error.downcast_ref().is_some_and(Self::is_transient);
        if transient { Self::Transient(error) } else { Self::Refused(error) }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_fault_stays_transient_and_keeps_its_words_however_it_is_wrapped() {
        let once = LoadError::from(anyhow!(Unavailable("it is down".into())).context("cannot pull"));
        let twice = LoadError::from(anyhow!(once).context("cannot load"));
        assert!(twice.is_transient() && !LoadError::from(anyhow!("it is down")).is_transient());
        assert_eq!(format!("{:#}", anyhow!(twice)), "cannot load: cannot pull: it is down");
    }
}
