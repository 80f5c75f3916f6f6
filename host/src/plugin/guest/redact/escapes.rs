//! Undoes the escapes with which apps and plugins quote text, and remembers where each byte came from.

use std::ops::Range;

/// An app's JSON that a plugin quotes in its own JSON state has three.
const MAX_LAYERS: usize = 4;
/// The longest escape is a surrogate pair.
const LONGEST: usize = 12;
const ENTITIES: [(&str, u8); 5] = [("amp;", b'&'), ("lt;", b'<'), ("gt;", b'>'), ("quot;", b'"'), ("apos;", b'\'')];

/// One way to read a text.
pub struct Reading {
    pub bytes: Vec<u8>,
    /// Where each byte began in the text, and then the text's length. Empty if nothing was undone.
    starts: Vec<u32>,
}

impl Reading {
    /// The part of the text that these bytes stand for.
    pub fn source(&self, bytes: Range<usize>) -> Range<usize> {
        self.start(bytes.start)..self.start(bytes.end)
    }

    fn start(&self, at: usize) -> usize {
        self.starts.get(at).map_or(at, |start| *start as usize)
    }

    /// None if it has no escape.
    fn unescaped(&self) -> Option<Self> {
        memchr::memchr3(b'\\', b'%', b'&', &self.bytes).or_else(|| memchr::memchr(b'[', &self.bytes))?;
        let (mut bytes, mut starts) = (Vec::with_capacity(self.bytes.len()), Vec::with_capacity(self.bytes.len() + 1));
        let (mut at, mut in_list) = (0, false);
        while let Some(&first) = self.bytes.get(at) {
            let rest = &self.bytes[at..];
            let listed = if in_list { listed_byte(rest) } else { None };
            in_list = listed.is_some() || first == b'[';
            let (meaning, length) = listed.or_else(|| escape(rest)).unwrap_or((Meaning::Byte(first), 1));
            match meaning {
                Meaning::Byte(byte) => bytes.push(byte),
                Meaning::Character(character) => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
            starts.resize(bytes.len(), self.start(at) as u32);
            at += length;
        }
        starts.push(self.start(at) as u32);
        (bytes.len() < self.bytes.len()).then_some(Self { bytes, starts })
    }
}

/// The text as it is, and then with one more layer of escapes undone each time.
pub fn readings(text: &[u8]) -> impl Iterator<Item = Reading> {
    let plain = Reading { bytes: text.to_vec(), starts: Vec::new() };
    std::iter::successors(Some(plain), Reading::unescaped).take(1 + MAX_LAYERS)
}

enum Meaning {
    Byte(u8),
    Character(char),
}

/// What the escape at the start means, and its length. They are those of JSON, Rust, Python, URLs and HTML.
fn escape(text: &[u8]) -> Option<(Meaning, usize)> {
    let text = &text[..text.len().min(LONGEST)];
    let byte = |byte, length| Some((Meaning::Byte(byte), length));
    let character = |code, length| Some((Meaning::Character(char::from_u32(code)?), length));
    let hex = |at: Range<usize>| number(text.get(at)?, 16);
    let closed = |from: usize, end, radix| {
        let to = memchr::memchr(end, text)?;
        character(number(text.get(from..to)?, radix)?, to + 1)
    };
    match text {
        [b'\\', b'u', b'{', ..] => closed(3, b'}', 16),
        [b'\\', b'u', _, _, _, _, b'\\', b'u', ..] if matches!(hex(2..6), Some(0xD800..0xDC00)) => {
            let pair = [hex(2..6)? as u16, hex(8..12)? as u16];
            character(char::decode_utf16(pair).next()?.ok()?.into(), 12)
        }
        [b'\\', b'u', ..] => character(hex(2..6)?, 6),
        [b'\\', b'x', ..] => byte(hex(2..4)? as u8, 4),
        [b'\\', b'n', ..] => byte(b'\n', 2),
        [b'\\', b'r', ..] => byte(b'\r', 2),
        [b'\\', b't', ..] => byte(b'\t', 2),
        [b'\\', b'0', ..] => byte(0, 2),
        [b'\\', mark, ..] if mark.is_ascii_punctuation() => byte(*mark, 2),
        [b'%', ..] => byte(hex(1..3)? as u8, 3),
        [b'&', b'#', b'x' | b'X', ..] => closed(3, b';', 16),
        [b'&', b'#', ..] => closed(2, b';', 10),
        [b'&', rest @ ..] => {
            let (name, mark) = ENTITIES.iter().find(|(name, _)| rest.starts_with(name.as_bytes()))?;
            byte(*mark, 1 + name.len())
        }
        _ => None,
    }
}

/// An item of a list such as `[104, 105]`, which is how Rust prints bytes and how JSON stores them.
fn listed_byte(text: &[u8]) -> Option<(Meaning, usize)> {
    let digits = text.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count();
    let comma = [&b", "[..], b","].iter().find(|comma| text[digits..].starts_with(comma)).map_or(0, |it| it.len());
    Some((Meaning::Byte(number(&text[..digits], 10)?.try_into().ok()?), digits + comma))
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
