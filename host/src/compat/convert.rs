//! Conversions between the 0.1 shapes and the host's.

/// Implements `From` both ways between a 0.1 struct and the host's.
///
/// `same` fields have one type on both sides, `each` are lists or options of converted types, and `newer` are those
/// that 0.1 did not have.
macro_rules! convert {
    (
        $old:ty, $new:ty,
        same: [$($same:ident),*]
        $(, renamed: [$($was:ident as $is:ident),*])?
        $(, each: [$($each:ident),*])?
        $(, newer: [$($newer:ident),*])?
    ) => {
        impl From<$old> for $new {
            fn from(old: $old) -> Self {
                Self {
                    $($same: old.$same,)*
                    $($($is: old.$was,)*)?
                    $($($each: $crate::compat::convert::Each::convert(old.$each),)*)?
                    $($($newer: Default::default(),)*)?
                }
            }
        }

        impl From<$new> for $old {
            fn from(new: $new) -> Self {
                Self {
                    $($same: new.$same,)*
                    $($($was: new.$is,)*)?
                    $($($each: $crate::compat::convert::Each::convert(new.$each),)*)?
                }
            }
        }
    };
}

pub(super) use convert;

pub(super) trait Each<Converted> {
    fn convert(self) -> Converted;
}

impl<A: Into<B>, B> Each<Vec<B>> for Vec<A> {
    fn convert(self) -> Vec<B> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<A: Into<B>, B> Each<Option<B>> for Option<A> {
    fn convert(self) -> Option<B> {
        self.map(Into::into)
    }
}

/// The host's form of a borrowed 0.1 value.
pub(super) fn current<Old: Clone + Into<New>, New>(old: &Old) -> New {
    old.clone().into()
}
