//! Translates between the host's own types and each released version of the WIT contract, a folder for each.
//! Nothing outside those folders names a generated type, and nothing in them touches more than one call's state.

mod v0_1;

pub use v0_1::{Linked, add_to_linker};
