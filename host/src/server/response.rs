//! Builds HTTP responses.

pub type Response = hyper::Response<http_body_util::Full<hyper::body::Bytes>>;

pub fn respond(status: u16, content_type: &'static str, body: impl Into<hyper::body::Bytes>) -> Response {
    let mut response = Response::new(body.into().into());
    *response.status_mut() = status.try_into().unwrap_or_default();
    response.headers_mut().insert(hyper::header::CONTENT_TYPE, hyper::header::HeaderValue::from_static(content_type));
    response
}

pub fn plain(status: u16, text: &str) -> Response {
    respond(status, "text/plain; charset=utf-8", format!("{text}\n"))
}
