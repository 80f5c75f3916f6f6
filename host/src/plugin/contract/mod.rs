//! Translates between the host's own types and each released version of the WIT contract.
//! Nothing outside this folder names a generated type, and nothing in it touches more than one call's state.

mod earlier;
mod v0_3;

use anyhow::Result;
use wasmtime::component::Linker;

pub use v0_3::Linked;

use super::guest::Guest;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    earlier::add_to_linker(linker)?;
    v0_3::add_to_linker(linker)
}
