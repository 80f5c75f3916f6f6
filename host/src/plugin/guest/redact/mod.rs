//! Keeps the Secrets that a call has read out of whatever it says. A plugin cuts and escapes what it quotes before the
//! host sees it, so the host looks for pieces of each value, through any escapes. Replies reach the plugin unchanged,
//! since a mask in one could change its verdict.
//!
//! Its memory is bounded, and once it cannot remember a value it withholds all text, since any might hold that value.

mod escapes;
mod pieces;
#[cfg(test)]
mod tests;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem;

use super::{Effect, Reply};
use escapes::readings;
use pieces::{LONG, Pieces, SHORT};

const MASK: &str = "[secret]";
const WITHHELD: &str = "[withheld: the call used more credentials than can be masked]";
const MAX_VALUES: usize = 1024;
/// Of all values together. Each byte makes about seven pieces.
const MAX_BYTES: usize = 32 << 10;
const MAX_PIECES: usize = 8 * MAX_BYTES;
/// How many values each reply is searched for, since the search does not yield its thread.
const MAX_WATCHED: usize = 16;
/// How many of a value's echoes in one reply have their ends noted.
const MAX_ECHOES: usize = 16;
/// A piece that straddles a cut ends within this many bytes, however it is escaped.
const OVERHANG: usize = 256;
/// The shortest word of a header such as Digest's that is taken for a proof, and not for a path or a realm.
const SHORTEST_PROOF: usize = 32;

#[derive(Default)]
pub struct Redactor {
    values: Vec<Value>,
    pieces: Pieces,
    overflowed: bool,
}

struct Value {
    bytes: Vec<u8>,
    /// A user's name also names topics, databases and pods, so a reply that has it is no echo.
    is_name: bool,
    /// Whether the app has said it.
    echoed: bool,
}

impl Redactor {
    /// Notes any Secret in a reply, any credential in a request, and any of those that the app has echoed.
    pub(crate) fn learn(&mut self, effect: &Effect, reply: Option<&Reply>) {
        match (effect, reply) {
            (Effect::Secret(key), Some(Reply::Data(Some(value)))) => {
                let key = key.key.to_lowercase();
                let is_name = ["user", "username"].iter().any(|word| key.ends_with(word));
                return self.add(value.0.trim_ascii(), is_name);
            }
            (Effect::Http { headers, .. }, _) => {
                let logins = headers.iter().filter(|(name, _)| name.to_lowercase().ends_with("authorization"));
                logins.flat_map(|(_, value)| credentials(value)).for_each(|word| self.add(word.as_bytes(), false));
            }
            _ => {}
        }
        match reply {
            Some(Reply::Response { headers, body, trailers, .. }) => {
                headers.iter().chain(trailers).for_each(|(_, value)| self.note_echoes(value.as_bytes()));
                self.note_echoes(&body.0);
            }
            Some(Reply::Output { stdout, stderr, .. }) => {
                [stdout, stderr].iter().for_each(|it| self.note_echoes(&it.0))
            }
            Some(Reply::Data(Some(data))) => self.note_echoes(&data.0),
            _ => {}
        }
    }

    fn add(&mut self, value: &[u8], is_name: bool) {
        if self.overflowed || value.len() < SHORT || self.values.iter().any(|known| known.bytes == value) {
            return;
        }
        let used: usize = self.values.iter().map(|known| known.bytes.len()).sum();
        self.overflowed = used + value.len() > MAX_BYTES || self.values.len() == MAX_VALUES;
        if !self.overflowed {
            forms(value).iter().for_each(|form| self.pieces.add_runs(form, LONG));
            self.values.push(Value { bytes: value.to_vec(), is_name, echoed: false });
            self.overflowed = self.pieces.count() > MAX_PIECES;
        }
    }

    /// Once the app has said a value, a short piece of it in the plugin's words is no longer likely to be chance.
    fn note_echoes(&mut self, reply: &[u8]) {
        if self.overflowed || self.values.iter().all(|value| value.is_name) {
            return;
        }
        for reading in readings(reply) {
            for value in self.values.iter_mut().filter(|value| !value.is_name).take(MAX_WATCHED) {
                for at in memmem::find_iter(&reading.bytes, &value.bytes).take(MAX_ECHOES) {
                    self.pieces.add_ends(&reading.bytes, at..at + value.bytes.len());
                    if !std::mem::replace(&mut value.echoed, true) {
                        readings(&value.bytes).for_each(|form| self.pieces.add_runs(&form.bytes, SHORT));
                    }
                }
            }
        }
        self.overflowed = self.pieces.count() > MAX_PIECES;
    }

    pub(crate) fn withholds_all(&self) -> bool {
        self.overflowed
    }

    /// Whether a plugin's state holds a credential, or a long piece of one that the app has echoed. State cannot be
    /// masked, and refusing it holds the pod, so nothing counts that may be there by chance: a short value, a user's
    /// name, or a part of one of the `public` names.
    pub(crate) fn is_in_state<'a>(&self, state: &[u8], public: impl Iterator<Item = &'a str> + Clone) -> bool {
        let is_public =
            |value: &Value| public.clone().any(|name| memmem::find(name.as_bytes(), &value.bytes).is_some());
        let mut telling = self.values.iter().filter(|it| !it.is_name && it.bytes.len() >= LONG && !is_public(it));
        telling.any(|value| match value.echoed {
            true => {
                let mut pieces = Pieces::default();
                readings(&value.bytes).for_each(|form| pieces.add_runs(&form.bytes, LONG));
                pieces.find(state).contains(&true)
            }
            false => readings(state).any(|reading| memmem::find(&reading.bytes, &value.bytes).is_some()),
        })
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.mask_first(bytes.len(), bytes)
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    /// One printable line of at most `max` bytes.
    pub fn line(&self, text: &str, max: usize) -> String {
        // Cleaning may shorten the text, so more is kept than will be shown.
        let masked = self.mask_first(text.floor_char_boundary(max.saturating_mul(4)), text.as_bytes());
        crate::domain::text::line(&String::from_utf8_lossy(&masked), max)
    }

    fn mask_first(&self, count: usize, bytes: &[u8]) -> Vec<u8> {
        if self.overflowed && !bytes.is_empty() {
            return WITHHELD.into();
        }
        if self.values.is_empty() {
            return bytes[..count].to_vec();
        }
        let hidden = self.pieces.find(&bytes[..bytes.len().min(count + OVERHANG)]);
        let (mut masked, mut at) = (Vec::new(), 0);
        for run in hidden[..count].chunk_by(|a, b| a == b) {
            masked.extend_from_slice(if run[0] { MASK.as_bytes() } else { &bytes[at..at + run.len()] });
            at += run.len();
        }
        masked
    }
}

/// What is secret in the value of an `Authorization` header.
fn credentials(header: &str) -> Vec<&str> {
    let credential = header.split_once(' ').map_or(header, |(_, credential)| credential);
    if !credential.contains([',', '"']) {
        return vec![credential];
    }
    credential.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| word.len() >= SHORTEST_PROOF).collect()
}

/// The ways in which a value may be written, other than with escapes.
fn forms(value: &[u8]) -> Vec<Vec<u8>> {
    // Undoing a text's escapes also undoes whatever looks like one in the value.
    let mut forms: Vec<Vec<u8>> = readings(value).map(|reading| reading.bytes).collect();
    forms.push(String::from_utf8_lossy(value).into_owned().into());
    forms.push(value.iter().flat_map(|byte| format!("{byte:02x}").into_bytes()).collect());
    // Within longer base64, as after a user's name, it can start at any of three places in a group.
    let encoded = (0..3).map(|skipped| BASE64_STANDARD.encode(&value[skipped..]).into_bytes());
    forms.extend(encoded.filter(|form| form.len() >= LONG));
    forms
}
