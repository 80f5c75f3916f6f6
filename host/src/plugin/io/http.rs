//! Makes one HTTP/1.1 exchange on an open stream. The host frames the request and bounds the response.

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::header::{CONNECTION, CONTENT_LENGTH, HOST, HeaderValue, TRANSFER_ENCODING, UPGRADE};
use hyper::{HeaderMap, Method, body};
use hyper_util::rt::TokioIo;

use super::errors::broken;
use super::stream::Stream;
use crate::domain::model::Bytes;
use crate::plugin::sandbox::{Effect, IoError, MAX_REPLY, Reply};

pub type Request = hyper::Request<Full<body::Bytes>>;

const MAX_HEADERS: usize = 100;

pub fn request(method: &str, path: &str, headers: &[(String, String)], body: &Bytes) -> Result<Request, IoError> {
    let invalid = |why: &dyn std::fmt::Display| IoError::Failed(format!("the request is not valid HTTP: {why}"));
    if !path.starts_with('/') {
        return Err(invalid(&"its path must start with /"));
    }
    if headers.len() > MAX_HEADERS {
        return Err(IoError::TooLarge(format!("a request may have {MAX_HEADERS} headers")));
    }
    let target = hyper::Uri::builder().path_and_query(path).build().map_err(|error| invalid(&error))?;
    let builder = hyper::Request::builder().method(method).uri(target);
    let builder = headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
    let mut request = builder.body(Full::from(body.0.clone())).map_err(|error| invalid(&error))?;
    if request.method() == Method::CONNECT {
        return Err(invalid(&"CONNECT is not offered"));
    }
    // The host frames the message, so that one request cannot be made to read as two.
    for framing in [CONTENT_LENGTH, TRANSFER_ENCODING, CONNECTION, UPGRADE] {
        request.headers_mut().remove(framing);
    }
    request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    if body.is_empty() && [Method::POST, Method::PUT, Method::PATCH].contains(request.method()) {
        request.headers_mut().insert(CONTENT_LENGTH, 0.into());
    }
    Ok(request)
}

/// A response whose body has yet to be read.
pub struct Answered {
    pub head: hyper::http::response::Parts,
    pub body: body::Incoming,
    _connection: crate::support::sync::Task<hyper::Result<()>>,
}

pub async fn ask(
    stream: Box<dyn Stream>,
    mut request: Request,
    host: &str,
    effect: &Effect,
) -> Result<Answered, IoError> {
    if let Ok(host) = HeaderValue::from_str(host) {
        request.headers_mut().entry(HOST).or_insert(host);
    }
    let handshake = hyper::client::conn::http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(|error| broken(effect, &error))?;
    let _connection = crate::support::sync::spawn(connection);
    let (head, body) = sender.send_request(request).await.map_err(|error| broken(effect, &error))?.into_parts();
    Ok(Answered { head, body, _connection })
}

pub async fn exchange(
    stream: Box<dyn Stream>,
    request: Request,
    host: &str,
    effect: &Effect,
) -> Result<Reply, IoError> {
    let Answered { head, body, _connection } = ask(stream, request, host, effect).await?;
    let body = Limited::new(body, MAX_REPLY).collect().await.map_err(|error| match error.is::<LengthLimitError>() {
        true => IoError::reply_too_large(format!("the response to {effect}")),
        false => broken(effect, &*error),
    })?;
    Ok(Reply::Response {
        status: head.status.as_u16(),
        headers: pairs(&head.headers),
        body: Bytes(body.to_bytes().into()),
        trailers: Vec::new(),
    })
}

pub fn pairs(headers: &HeaderMap) -> Vec<(String, String)> {
    headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())).collect()
}
