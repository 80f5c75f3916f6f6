//! Finds short runs of bytes in a text, however they are escaped and whatever their case.

use std::collections::HashMap;
use std::ops::Range;

use super::escapes::readings;

/// The longest piece.
pub const LONG: usize = 8;
/// Masking shorter runs would garble ordinary words, and show by where it did what they are.
pub const SHORT: usize = 4;

/// Its bytes, padded with zeros, and its length.
type Piece = ([u8; LONG], u8);

#[derive(Default)]
pub struct Pieces {
    /// Each with the part of it that is secret.
    known: HashMap<Piece, Range<u8>>,
    has_length: [bool; LONG + 1],
}

impl Pieces {
    /// Adds every run of `length` bytes in a value, or the whole value if that is shorter.
    pub fn add_runs(&mut self, value: &[u8], length: usize) {
        let length = length.min(value.len()).max(SHORT);
        value.windows(length).for_each(|run| self.add(run, 0..length));
    }

    /// Adds what a cut could leave of either end of the value at `at`. That is too little to know it by, so each piece
    /// also has the bytes that stood beside it.
    pub fn add_ends(&mut self, text: &[u8], at: Range<usize>) {
        let (before, after) = (at.start.min(SHORT), (text.len() - at.end).min(SHORT));
        for left in 1..SHORT.min(at.len()) {
            self.add(&text[at.start - before..at.start + left], before..before + left);
            self.add(&text[at.end - left..at.end + after], 0..left);
        }
    }

    fn add(&mut self, run: &[u8], secret: Range<usize>) {
        if run.len() >= SHORT {
            let (start, end) = (secret.start as u8, secret.end as u8);
            let known = self.known.entry(piece(run)).or_insert(start..end);
            *known = known.start.min(start)..known.end.max(end);
            self.has_length[run.len()] = true;
        }
    }

    pub fn count(&self) -> usize {
        self.known.len()
    }

    /// Says of each byte of the text whether it is in the secret part of a piece.
    pub fn find(&self, text: &[u8]) -> Vec<bool> {
        let mut found = vec![false; text.len()];
        for reading in readings(text) {
            for length in (SHORT..=LONG).filter(|length| self.has_length[*length]) {
                for (at, run) in reading.bytes.windows(length).enumerate() {
                    if let Some(secret) = self.known.get(&piece(run)) {
                        found[reading.source(at + usize::from(secret.start)..at + usize::from(secret.end))].fill(true);
                    }
                }
            }
        }
        found
    }
}

fn piece(run: &[u8]) -> Piece {
    let mut bytes = [0; LONG];
    for (folded, byte) in bytes.iter_mut().zip(run) {
        // A form has + for a space, and a line has a space for a line break.
        *folded = if *byte == b'+' || byte.is_ascii_whitespace() { b' ' } else { byte.to_ascii_lowercase() };
    }
    (bytes, run.len() as u8)
}
