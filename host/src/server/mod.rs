//! What every replica serves, leader or not: the webhooks, health and metrics. A webhook may write a Guard, and
//! never changes a pod or a claim.

mod certificates;
mod connections;
mod early_guards;
mod health;
mod issuer;
mod judge;
mod listener;
pub mod metrics;
mod policy_check;
mod response;
mod review;
mod secret_path;
mod webhook;

pub use certificates::Certificates;
pub use health::Health;
pub use judge::Judge;
pub use listener::{Listener, Stage};
pub use policy_check::PolicyCheck;
pub use response::Response;
use response::{plain, respond};
pub use review::Review;
pub use secret_path::keep_path_secret;
pub use webhook::Webhook;
