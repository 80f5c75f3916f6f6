//! Speaks `offramp:policy` 0.3. What a released version's plugins see must not change.

mod answers;
pub(super) mod bindings;
mod dispatch;
mod exports;
mod imports;
mod lower;

pub use bindings::add_to_linker;
pub use dispatch::Linked;
