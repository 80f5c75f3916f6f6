//! Keeps the Secrets that a call has read out of whatever it says.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Effect, Reply};

const MASK: &str = "[secret]";
/// Masking shorter values would garble ordinary words, and show by where it did what they are.
const SHORTEST: usize = 4;
const MOST: usize = 256;

#[derive(Default)]
pub struct Redactor {
    /// Longest first, so that a value that holds another is masked whole.
    values: Vec<Vec<u8>>,
}

impl Redactor {
    /// Notes any Secret in a reply, and any credential in a request.
    pub fn observe(&mut self, effect: &Effect, reply: Option<&Reply>) {
        match (effect, reply) {
            (Effect::Secret(_), Some(Reply::Data(Some(value)))) => {
                self.add(value.0.trim_ascii());
                self.add(BASE64_STANDARD.encode(&value.0).as_bytes());
            }
            // An app may echo a request's headers in an error.
            (Effect::Http { headers, .. }, _) => {
                for (_, value) in headers.iter().filter(|(name, _)| name.to_lowercase().ends_with("authorization")) {
                    self.add(value.split_once(' ').map_or(value.as_str(), |(_, credential)| credential).as_bytes());
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, value: &[u8]) {
        if value.len() >= SHORTEST && self.values.len() < MOST && !self.values.iter().any(|known| known == value) {
            self.values.push(value.to_vec());
            self.values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        }
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.values.iter().fold(bytes.to_vec(), |bytes, value| {
            let (mut masked, mut from) = (Vec::new(), 0);
            for at in memchr::memmem::find_iter(&bytes, value) {
                masked.extend_from_slice(&bytes[from..at]);
                masked.extend_from_slice(MASK.as_bytes());
                from = at + value.len();
            }
            masked.extend_from_slice(&bytes[from..]);
            masked
        })
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    /// One printable line of at most `max` bytes.
    pub fn line(&self, text: &str, max: usize) -> String {
        // A value that straddles the cut must still be found whole.
        let searched = max * 4 + self.values.first().map_or(0, Vec::len);
        crate::domain::text::line(&self.text(&text[..text.floor_char_boundary(searched)]), max)
    }
}
