//! Frames on a stream of bytes: a length as a little-endian `u32`, and that many bytes.

use std::io::{self, ErrorKind};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The most that a frame of JSON may hold.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// Memory past this is taken only as the bytes arrive.
const TRUSTED_BYTES: usize = 1 << 20;

fn check(length: usize, limit: usize) -> io::Result<()> {
    if length > limit {
        let cause = format!("a frame of {length} bytes is past the limit of {} MiB", limit >> 20);
        return Err(io::Error::new(ErrorKind::InvalidData, cause));
    }
    Ok(())
}

/// Adds a frame to `out`, with whatever `fill` adds as its content.
pub fn push(out: &mut Vec<u8>, limit: usize, fill: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<()> {
    out.extend([0; 4]);
    let start = out.len();
    fill(out)?;
    let length = out.len() - start;
    out[start - 4..start].copy_from_slice(&(length as u32).to_le_bytes());
    check(length, limit)
}

pub(super) fn push_json(out: &mut Vec<u8>, message: &impl Serialize) -> io::Result<()> {
    push(out, MAX_MESSAGE_BYTES, |out| Ok(serde_json::to_writer(out, message)?))
}

/// Reads one frame. It is not safe to cancel and call again.
pub async fn read(reader: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<Vec<u8>> {
    let closed = || io::Error::new(ErrorKind::UnexpectedEof, "the other side closed it");
    let length = match reader.read_u32_le().await {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(closed()),
        length => length? as usize,
    };
    check(length, limit)?;
    let (mut frame, mut rest) = (Vec::with_capacity(length.min(TRUSTED_BYTES)), reader.take(length as u64));
    while frame.len() < length {
        if rest.read_buf(&mut frame).await? == 0 {
            return Err(closed());
        }
    }
    Ok(frame)
}

/// Reads a frame of JSON.
pub async fn receive<T: DeserializeOwned>(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    serde_json::from_slice(&read(reader, MAX_MESSAGE_BYTES).await?).map_err(malformed)
}

/// Writes a frame of JSON.
pub async fn send(writer: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut frame = Vec::new();
    push_json(&mut frame, message)?;
    writer.write_all(&frame).await
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("a frame is malformed: {cause}"))
}
