//! What every replica serves, leader or not: the webhooks, health and metrics.

mod certificates;
mod health;
mod installed;
mod issuer;
mod listener;
mod review;
mod seal;
mod webhook;

pub use certificates::Certificates;
pub use health::{Health, Sights};
pub use installed::Installed;
pub use listener::{Listener, Stage};
pub use review::Review;
pub use seal::keep_sealed;
pub use webhook::Webhook;

type Response = hyper::Response<http_body_util::Full<hyper::body::Bytes>>;

fn respond(status: u16, content_type: &'static str, body: impl Into<hyper::body::Bytes>) -> Response {
    let mut response = Response::new(body.into().into());
    *response.status_mut() = status.try_into().unwrap_or_default();
    response.headers_mut().insert(hyper::header::CONTENT_TYPE, hyper::header::HeaderValue::from_static(content_type));
    response
}

fn plain(status: u16, text: &str) -> Response {
    respond(status, "text/plain; charset=utf-8", format!("{text}\n"))
}
