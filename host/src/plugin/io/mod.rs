//! Performs a plugin's imports against the real cluster. It dials only the pods that came with the question and
//! their declared companions, reads only what their namespace has lent, and does neither once the lease is lost.

mod call;
mod cluster;
mod confirm;
mod dial;
mod download;
mod errors;
mod exec;
mod fallbacks;
mod http;
mod http2;
mod objects;
mod pods;
mod stream;
#[cfg(test)]
mod tests;
mod tls;

pub use call::{CallIo, Reads};
pub use cluster::ClusterIo;
pub use dial::{Dialler, Route};
pub use stream::Stream;
