//! A policy with no code: HTTP, TCP, exec and metrics steps, with conditions in CEL.

mod action;
mod cleanup;
mod expression;
mod facts;
mod given;
mod joining;
mod order;
mod owner;
mod preview;
mod removal;
mod run;
mod settings;
mod sleep;
mod stale;
mod state;
mod targets;
#[cfg(test)]
mod tests;
mod validate;
mod values;

offramp_sdk::export!(settings::Steps: Removal, Preview, Order, Cleanup, Joining);
