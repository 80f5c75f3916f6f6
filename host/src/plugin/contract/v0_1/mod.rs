//! Speaks `offramp:policy` 0.1. That version is released, so what its plugins see must not change.

mod answers;
mod bindings;
mod dispatch;
mod imports;
mod lower;

pub use bindings::add_to_linker;
pub use dispatch::Linked;
