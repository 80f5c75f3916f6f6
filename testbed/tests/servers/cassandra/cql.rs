//! As much of version 4 of Cassandra's native protocol as the test needs.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::harness::Pod;

pub const PORT: u16 = 9042;
const STARTUP: u8 = 1;
const READY: u8 = 2;
const QUERY: u8 = 7;
const RESULT: u8 = 8;
const QUORUM: [u8; 2] = [0, 4];
const NO_FLAGS: [u8; 1] = [0];

fn exchange(stream: &mut TcpStream, opcode: u8, body: &[u8], expected: u8) -> Option<Vec<u8>> {
    stream.write_all(&[&[4, 0, 0, 0, opcode], &(body.len() as u32).to_be_bytes()[..], body].concat()).ok()?;
    let mut head = [0; 9];
    stream.read_exact(&mut head).ok()?;
    let mut answer = vec![0; u32::from_be_bytes(*head.last_chunk()?) as usize];
    stream.read_exact(&mut answer).ok()?;
    (head[4] == expected).then_some(answer)
}

/// Returns the result of a statement that a quorum carried out.
pub fn run(pod: &Pod, statement: &str) -> Option<Vec<u8>> {
    let mut stream = TcpStream::connect((pod.ip, PORT)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(15))).ok()?;
    exchange(&mut stream, STARTUP, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0", READY)?;
    let query = [&(statement.len() as u32).to_be_bytes(), statement.as_bytes(), &QUORUM, &NO_FLAGS].concat();
    exchange(&mut stream, QUERY, &query, RESULT)
}

/// Reads the rows of a result whose one column is the `int` named `key`.
pub fn numbers(result: &[u8]) -> Option<BTreeSet<u32>> {
    let column = b"\0\x03key\0\x09";
    let start = result.windows(column.len()).position(|window| window == column)? + column.len();
    // The number of rows comes first, and each value follows its length.
    result.get(start + 4..)?.chunks(8).map(|cell| cell.last_chunk().copied().map(u32::from_be_bytes)).collect()
}
