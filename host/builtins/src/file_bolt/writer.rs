//! One task of the bolt `file`.
//!
//! Its task state is the place that it has written to. After a crash it gets the same tuples again
//! from there, and writes the same bytes over themselves. So nothing is repeated, and a reader
//! never sees a part shrink.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use async_trait::async_trait;
use gale_engine::{Batch, Bolt, Call, Fault, Step};

use super::Sink;
use super::folder::Place;
use crate::off_thread;
use crate::write::Encoder;

pub(super) struct Writer {
    pub sink: Arc<Sink>,
    pub encoder: Encoder,
    pub task: usize,
    pub place: Place,
    /// The part that has been written to since the last barrier.
    pub unsynced: Option<Arc<File>>,
    /// What an earlier run left past the place is cut off at the barrier that this many more make,
    /// by when all that belongs there has been written again.
    pub barriers_until_cut: u8,
}

impl Writer {
    async fn write(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let (unsynced, path, offset) =
            (self.unsynced.take(), self.sink.folder.path(self.task, self.place.part), self.place.offset);
        let end = offset + bytes.len() as u64;
        let written = off_thread(move || {
            let file = unsynced.map_or_else(
                || File::options().write(true).create(true).truncate(false).open(path).map(Arc::new),
                Ok,
            )?;
            file.write_all_at(&bytes, offset).map(|()| file)
        });
        (self.unsynced, self.place.offset) = (Some(written.await?), end);
        if end >= self.sink.part_size {
            if let Some(file) = self.unsynced.clone().filter(|_| self.barriers_until_cut > 0) {
                off_thread(move || file.set_len(end)).await?;
            }
            self.sync().await?;
            self.place = Place { part: self.place.part + 1, offset: 0 };
        }
        Ok(())
    }

    async fn sync(&mut self) -> io::Result<()> {
        let (Some(file), sink) = (self.unsynced.take(), self.sink.clone()) else { return Ok(()) };
        off_thread(move || file.sync_data().and_then(|()| sink.folder.sync())).await
    }
}

#[async_trait]
impl Bolt for Writer {
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault> {
        let mut bytes = if self.place.offset == 0 { self.encoder.header() } else { Vec::new() };
        // A part ends at the same tuple however the tuples are batched.
        let step =
            self.encoder.encode(&call, self.sink.part_size.saturating_sub(self.place.offset) as usize, &mut bytes);
        self.write(bytes).await.map_err(|error| self.sink.fault(error))?;
        Ok(step)
    }

    async fn flush(&mut self) -> Result<Option<Batch>, Fault> {
        self.sync().await.map_err(|error| self.sink.fault(error))?;
        if self.barriers_until_cut == 1 {
            let (sink, task, place) = (self.sink.clone(), self.task, self.place);
            off_thread(move || sink.folder.cut_back(task, place)).await.map_err(|error| self.sink.fault(error))?;
        }
        self.barriers_until_cut = self.barriers_until_cut.saturating_sub(1);
        Ok(Some(self.sink.encode_state(self.place)))
    }
}
