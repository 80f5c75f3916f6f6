//! Hands over a response's body piece by piece, so that the host holds little of it at a time.

use std::collections::HashMap;

use http_body_util::BodyExt;

use super::errors::broken;
use super::http::{self, Answered};
use crate::domain::model::Bytes;
use crate::plugin::sandbox::{Effect, IoError, PIECE, Reply};

/// The bodies that one call has begun to read, by stream.
#[derive(Default)]
pub struct Downloads(HashMap<u32, Answered>);

impl Downloads {
    pub async fn start(&mut self, stream: u32, answered: Answered, effect: &Effect) -> Result<Reply, IoError> {
        let (status, headers) = (answered.head.status.as_u16(), http::pairs(&answered.head.headers));
        self.0.insert(stream, answered);
        Ok(Reply::Response { status, headers, body: self.read(stream, effect).await?, trailers: Vec::new() })
    }

    pub fn has(&self, stream: u32) -> bool {
        self.0.contains_key(&stream)
    }

    /// Only the last piece is shorter than [`PIECE`]. A read that fails or is abandoned closes the stream, since what
    /// came after it would have a gap.
    pub async fn read(&mut self, stream: u32, effect: &Effect) -> Result<Bytes, IoError> {
        let mut answered = self.0.remove(&stream).ok_or_else(|| IoError::Failed("the stream is closed".into()))?;
        let mut piece = Vec::new();
        while piece.len() < PIECE
            && let Some(frame) = answered.body.frame().await
        {
            piece.extend_from_slice(&frame.map_err(|error| broken(effect, &error))?.into_data().unwrap_or_default());
        }
        self.0.insert(stream, answered);
        Ok(Bytes(piece))
    }

    pub fn close(&mut self, stream: u32) {
        self.0.remove(&stream);
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// The sizes of the pieces of a body that should have `promised` bytes, and whether it ended well.
    async fn pieces(promised: usize, sent: usize) -> (Vec<usize>, bool) {
        let (near, mut far) = tokio::io::duplex(1 << 16);
        let _server = crate::support::sync::spawn(async move {
            assert!(far.read(&mut [0; 1024]).await.unwrap() > 0);
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {promised}\r\n\r\n");
            far.write_all(&[head.into_bytes(), vec![b'x'; sent]].concat()).await.unwrap();
        });
        let (mut downloads, effect) = (Downloads::default(), Effect::Read { stream: 1, max: 1 });
        let request = http::request("GET", "/", &[], &Bytes::default()).unwrap();
        let answered = http::ask(Box::new(near), request, "db", &effect).await.unwrap();
        let Ok(Reply::Response { body, .. }) = downloads.start(1, answered, &effect).await else { panic!() };
        let mut sizes = vec![body.0.len()];
        loop {
            match downloads.read(1, &effect).await {
                Ok(piece) if piece.is_empty() => return (sizes, true),
                Ok(piece) => sizes.push(piece.0.len()),
                Err(_) => return (sizes, downloads.read(1, &effect).await.is_ok()),
            }
        }
    }

    #[tokio::test]
    async fn a_body_comes_in_bounded_pieces_and_one_that_is_cut_short_never_ends_well() {
        let (sizes, is_whole) = pieces(20 * PIECE, 20 * PIECE).await;
        assert!(is_whole && sizes.iter().all(|size| *size < 2 * PIECE), "{sizes:?}");
        assert_eq!(sizes.iter().sum::<usize>(), 20 * PIECE);
        assert!(!pieces(20 * PIECE, 19 * PIECE).await.1);
    }
}
