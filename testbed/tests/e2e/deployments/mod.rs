//! What only a Deployment has.

mod replace_first;
mod rollouts;
mod scale_downs;
mod services;
