//! Answers an HTTP Digest challenge (RFC 2617).

use md5::{Digest, Md5};

use crate::challenge::Challenge;

/// The request that an answer is for, and who sends it.
pub struct Signed<'a> {
    pub username: &'a str,
    pub password: &'a str,
    pub method: &'a str,
    pub uri: &'a str,
}

/// The value of `Authorization`. Each challenge is answered once, so the nonce count is always 1.
pub fn authorization(challenge: &Challenge, request: &Signed, cnonce: &str) -> String {
    let Challenge { realm, nonce, .. } = challenge;
    let user = md5(&[request.username, realm, request.password]);
    let target = md5(&[request.method, request.uri]);
    let response = if challenge.qop {
        md5(&[&user, nonce, "00000001", cnonce, "auth", &target])
    } else {
        md5(&[&user, nonce, &target])
    };
    let mut header = format!(
        "Digest username={}, realm={}, nonce={}, uri={}, algorithm=MD5, response=\"{response}\"",
        quoted(request.username),
        quoted(realm),
        quoted(nonce),
        quoted(request.uri),
    );
    if challenge.qop {
        header += &format!(", qop=auth, nc=00000001, cnonce={}", quoted(cnonce));
    }
    if let Some(opaque) = &challenge.opaque {
        header += &format!(", opaque={}", quoted(opaque));
    }
    header
}

/// A client nonce. The contract offers no random numbers, so it is unique but not secret.
pub fn cnonce(challenge: &Challenge, pod_uid: &str) -> String {
    md5(&[&challenge.nonce, pod_uid, &offramp_sdk::now().to_string()])
}

fn md5(parts: &[&str]) -> String {
    format!("{:x}", Md5::digest(parts.join(":")))
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}
