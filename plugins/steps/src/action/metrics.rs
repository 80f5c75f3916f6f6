//! The `metrics` of a step. The page is read as it comes, so its size takes no memory.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::bufread::MultiGzDecoder;
use offramp_sdk::Wait;
use offramp_sdk::download::Remainder;
use offramp_sdk::holding::Step;

use super::{Call, Http};
use crate::expression::{Scope, Tally, check_whole_page};

/// Unpacked. A larger one would use up the processor time of a call.
const MAX_PAGE: u64 = 128 << 20;
const MAX_LINE: u64 = 1 << 20;

pub fn read<'s>(http: &Http, call: &Call, scope: Scope<'s>) -> Step<Scope<'s>> {
    let (mut response, rest) = http.download(call, &scope)?;
    let piece = Cursor::new(std::mem::take(&mut response.body));
    let content_type = response.header_values("content-type").next().unwrap_or_default();
    let mut tally = Tally::new(&call.readers, &scope, content_type);
    let last_line = match piece.get_ref().starts_with(&[0x1f, 0x8b]) {
        true => count(BufReader::new(MultiGzDecoder::new(Body { piece, rest })), &mut tally),
        false => count(Body { piece, rest }, &mut tally),
    };
    let last_line = last_line.map_err(|error| Wait::new(format!("the page of metrics cannot be read: {error}")))?;
    check_whole_page(&String::from_utf8_lossy(&last_line), content_type)
        .map_err(|sign| Wait::new(format!("the page of metrics is cut short: {sign}")))?;
    Ok(scope.with_metrics(tally))
}

/// Returns the last line that is not blank.
fn count(mut page: impl BufRead, tally: &mut Tally) -> io::Result<Vec<u8>> {
    let (mut line, mut last, mut size) = (Vec::new(), Vec::new(), 0);
    loop {
        line.clear();
        let length = page.by_ref().take(MAX_LINE + 1).read_until(b'\n', &mut line)? as u64;
        size += length;
        match length {
            0 => return Ok(last),
            _ if length > MAX_LINE => return Err(io::Error::other(format!("a line is over {} MiB", MAX_LINE >> 20))),
            _ if size > MAX_PAGE => return Err(io::Error::other(format!("it is over {} MiB", MAX_PAGE >> 20))),
            _ if line.trim_ascii_start().is_empty() => {}
            _ => {
                tally.add(line.trim_ascii());
                std::mem::swap(&mut line, &mut last);
            }
        }
    }
}

struct Body {
    piece: Cursor<Vec<u8>>,
    rest: Remainder,
}

impl BufRead for Body {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece.fill_buf()?.is_empty() {
            self.piece = Cursor::new(self.rest.read().map_err(io::Error::other)?.unwrap_or_default());
        }
        self.piece.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.piece.consume(length);
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.piece.read(buffer)
    }
}
