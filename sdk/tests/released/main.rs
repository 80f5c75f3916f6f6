//! The SDK as 0.1.0 released it. A policy that compiled against it must still compile, so add here but never edit.

#![allow(clippy::type_complexity, reason = "signatures are spelled out, since an alias could hide a change")]

#[macro_use]
mod pins;

mod hidden;
mod io;
mod policy;
mod types;
