//! RESP2, as far as the plugin's commands use it.

use offramp_sdk::tcp::Connection;
use offramp_sdk::{Context, Result, bail};

/// The most that one reply may hold.
const MAX_BYTES: usize = 4 << 20;
const MAX_ITEMS: usize = 10_000;
const MAX_LINE: usize = 4096;

#[derive(Debug, PartialEq)]
pub enum Reply {
    /// A simple string, a bulk string, or the digits of an integer.
    Bytes(Vec<u8>),
    /// An array of bulk strings. No command that is sent answers with any other.
    List(Vec<Vec<u8>>),
    Error(String),
}

pub fn encode(command: &[&[u8]], out: &mut Vec<u8>) {
    out.extend(format!("*{}\r\n", command.len()).bytes());
    for word in command {
        out.extend(format!("${}\r\n", word.len()).bytes());
        out.extend(*word);
        out.extend(b"\r\n");
    }
}

pub fn read(stream: &mut Connection) -> Result<Reply> {
    let mut room = MAX_BYTES;
    Ok(match stream.read_line(MAX_LINE)?.split_first() {
        Some((b'+' | b':', text)) => Reply::Bytes(text.into()),
        Some((b'-', text)) => Reply::Error(String::from_utf8_lossy(text).into()),
        Some((b'$', digits)) => Reply::Bytes(bulk(stream, digits, &mut room)?),
        Some((b'*', digits)) => {
            let items = (0..length(digits, MAX_ITEMS)?).map(|_| match stream.read_line(MAX_LINE)?.split_first() {
                Some((b'$', digits)) => bulk(stream, digits, &mut room),
                _ => bail!("a list in the reply holds something other than strings"),
            });
            Reply::List(items.collect::<Result<_>>()?)
        }
        _ => bail!("the reply is not in Valkey's protocol; check `port` and `tls`"),
    })
}

fn bulk(stream: &mut Connection, digits: &[u8], room: &mut usize) -> Result<Vec<u8>> {
    let length = length(digits, *room)?;
    *room -= length;
    let bytes = stream.read_exact(length)?;
    if stream.read_exact(2)? != b"\r\n" {
        bail!("a string in the reply is longer than it says");
    }
    Ok(bytes)
}

fn length(digits: &[u8], limit: usize) -> Result<usize> {
    let length = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    length.filter(|&length| length <= limit).context("a length in the reply is invalid or too large")
}
