//! Takes Secrets, and whatever may have been made from them, out of a recording.
//!
//! A plugin can encode a Secret in any way, so nothing that it sends after reading one is kept.

use super::{Exchange, Recording};
use crate::domain::model::{Bytes, Question};
use crate::plugin::sandbox::{Effect, Redactor, Reply};

/// What a replayed plugin gets in place of a Secret's value.
const PLACEHOLDER: &[u8] = b"withheld";
/// Response headers that plugins need and that never grant anything.
const HARMLESS_HEADERS: [&str; 6] =
    ["content-type", "content-length", "location", "retry-after", "www-authenticate", "grpc-status"];

pub fn scrub(recording: &mut Recording, redactor: &Redactor) {
    let mask = |bytes: &mut Bytes| bytes.0 = redactor.bytes(&bytes.0);
    let mut tainted = false;
    for Exchange { effect, result, masked } in &mut recording.exchanges {
        *masked = tainted;
        if tainted {
            blank(effect);
        }
        tainted |= matches!((&effect, &result), (Effect::Secret(_), Some(Ok(Reply::Data(Some(_))))));
        match (&effect, &mut *result) {
            (Effect::Secret(_), Some(Ok(Reply::Data(Some(value))))) => value.0 = PLACEHOLDER.into(),
            // A login's answer may be a session token, and a raw stream does not say which bytes are.
            (Effect::Read { .. }, Some(Ok(_))) if tainted => *result = None,
            (_, Some(Ok(Reply::Response { headers, body, trailers, .. }))) => {
                for headers in [headers, trailers] {
                    headers.retain(|(name, _)| !tainted || HARMLESS_HEADERS.contains(&name.as_str()));
                    headers.iter_mut().for_each(|(_, value)| *value = redactor.text(value));
                }
                mask(body);
            }
            (_, Some(Ok(Reply::Output { stdout, stderr, .. }))) => [stdout, stderr].into_iter().for_each(mask),
            (_, Some(Ok(Reply::Data(data)))) => data.iter_mut().for_each(mask),
            (_, Some(Ok(Reply::Objects(objects)))) => objects.iter_mut().for_each(|json| *json = redactor.text(json)),
            (_, Some(Err(error))) => *error.message_mut() = redactor.text(&error.to_string()),
            // These come from the API server, as the question's own pods do.
            (_, Some(Ok(Reply::Ports(_) | Reply::Conditions(_) | Reply::Zone(_) | Reply::Pods(_)))) => {}
            (_, Some(Ok(Reply::Done)) | None) => {}
        }
        if let Effect::Http { path, .. } = effect {
            *path = redactor.text(path);
        }
    }
    recording.answer.state.iter_mut().for_each(mask);
    if let Question::Prepare { state, .. } | Question::Finish { state, .. } | Question::Join { state, .. } =
        &mut recording.question
    {
        mask(state);
    }
}

/// Leaves only where a request went.
pub fn blank(effect: &mut Effect) {
    match effect {
        Effect::Http { path, headers, body, .. } => {
            path.truncate(path.find('?').unwrap_or(path.len()));
            (*headers, *body) = Default::default();
        }
        Effect::Write { bytes, .. } => *bytes = Bytes::default(),
        Effect::Exec { argv, stdin, .. } => {
            argv.truncate(1);
            *stdin = Bytes::default();
        }
        Effect::Connect { .. }
        | Effect::Read { .. }
        | Effect::Secret(_)
        | Effect::Get { .. }
        | Effect::Select { .. }
        | Effect::StartTls { .. }
        | Effect::Ports { .. }
        | Effect::Conditions { .. }
        | Effect::Zone { .. }
        | Effect::Companions { .. } => {}
    }
}
