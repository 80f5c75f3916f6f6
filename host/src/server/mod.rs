//! What every replica serves, leader or not: the webhooks, health and metrics. A webhook may write a Guard. It
//! never changes a claim, and deletes a pod only in the one case that `last_pod` describes.

mod certificates;
mod connections;
mod early_guards;
mod early_holds;
mod guard_metrics;
mod health;
mod issuer;
mod judge;
mod last_pod;
mod listener;
pub mod metrics;
mod policy_check;
mod probe;
mod response;
mod review;
mod secret_path;
mod webhook;

pub use certificates::Certificates;
pub use early_holds::EarlyHolds;
pub use health::Health;
pub use judge::Judge;
pub use listener::{Listener, Stage};
pub use policy_check::PolicyCheck;
pub use probe::{ProbeAnswers, keep_probing};
pub use response::Response;
use response::{plain, respond};
pub use review::Review;
pub use secret_path::keep_path_secret;
pub use webhook::Webhook;
