//! Bytes for a decoder. What the system has cached is taken at once. From the first read that would
//! wait for a disk, or for a pipe, a thread reads ahead.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::mpsc::{self, Receiver, TryRecvError};

pub(crate) const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 2;

pub(super) struct Feed(io::Result<Receiver<io::Result<Vec<u8>>>>);

impl Feed {
    pub fn start<R: io::Read>(
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
        wake: impl Fn() + Send + 'static,
    ) -> Self {
        let (sender, receiver) = mpsc::sync_channel(CHUNKS_AHEAD);
        // Says whether to go on.
        let deliver = move |chunk: io::Result<Vec<u8>>| {
            let is_last = !chunk.as_ref().is_ok_and(|bytes| !bytes.is_empty());
            let is_wanted = sender.send(chunk).is_ok();
            wake();
            is_wanted && !is_last
        };
        let thread = std::thread::Builder::new().name("gale-read".to_owned()).spawn(move || match open() {
            Ok(mut source) => while deliver(read_chunk(&mut source)) {},
            Err(error) => _ = deliver(Err(error)),
        });
        Self(thread.map(|_| receiver))
    }

    /// The next bytes, if any are ready. They are empty at the end.
    pub fn take(&mut self) -> io::Result<Option<Vec<u8>>> {
        match self.0.as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))?.try_recv() {
            Ok(chunk) => chunk.map(Some),
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::Disconnected) => Err(ErrorKind::BrokenPipe.into()),
        }
    }
}

/// Reads from the file's position, unless that would wait or cannot be told not to.
#[cfg(target_os = "linux")]
pub(super) fn read_cached(file: &File, room: &mut [u8]) -> Option<usize> {
    use rustix::io::{ReadWriteFlags, preadv2};
    const OWN_POSITION: u64 = u64::MAX;
    // Some kernels have returned 0 before the end of a file, so the end is left for a plain read to find.
    preadv2(file, &mut [io::IoSliceMut::new(room)], OWN_POSITION, ReadWriteFlags::NOWAIT).ok().filter(|read| *read > 0)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn read_cached(_: &File, _: &mut [u8]) -> Option<usize> {
    None
}

pub(super) fn read_chunk(source: &mut impl io::Read) -> io::Result<Vec<u8>> {
    let mut chunk = vec![0; CHUNK_BYTES];
    loop {
        match source.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            read => {
                chunk.truncate(read?);
                return Ok(chunk);
            }
        }
    }
}
