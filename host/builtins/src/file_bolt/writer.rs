//! One task of the bolt `file`.
//!
//! Its task state is the place that it has written to. After a crash it gets the same tuples again
//! from there, and writes the same bytes over themselves. So nothing is repeated, and a reader
//! never sees a part shrink.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use async_trait::async_trait;
use gale_engine::{Batch, Bolt, Call, Fault, Level, Step, TaskContext};

use super::Sink;
use super::folder::{Place, tail_of};
use super::state::State;
use super::takeover::Opening;
use crate::off_thread;
use crate::write::Encoder;

pub(super) struct Writer {
    sink: Arc<Sink>,
    encoder: Encoder,
    task: TaskContext,
    place: Place,
    tail: u64,
    /// The part that has been written to since the last barrier.
    unsynced: Option<Arc<File>>,
    /// Where the end is of what an earlier run wrote past the place, and how many more barriers it takes
    /// until all that belongs there has been written again. What is left then is cut off.
    surplus: Option<(Place, u8)>,
}

impl Writer {
    pub fn new(sink: Arc<Sink>, encoder: Encoder, task: &TaskContext, opening: &Opening) -> Self {
        let Opening { place, tail, .. } = *opening;
        // Staged tuples come again between a run's first barrier and its second.
        let surplus = opening.surplus.map(|surplus| (surplus.end, 1 + u8::from(task.is_committed)));
        let writer = Self { sink, encoder, task: task.clone(), place, tail, unsynced: None, surplus };
        if opening.has_lost_its_part {
            writer.warn_of_lost_part();
        }
        writer
    }

    fn warn_of_lost_part(&self) {
        let message = format!(
            "its latest part in `{}` was moved or changed, so the output goes on in a new one",
            self.sink.folder.dir
        );
        self.task.console.log(&self.task, Level::Warn, &message);
    }

    /// The part is opened anew in each epoch, so that one which is moved away is let go.
    async fn open_part(&mut self) -> io::Result<Arc<File>> {
        loop {
            if let Some(file) = &self.unsynced {
                return Ok(file.clone());
            }
            let (path, Place { part, offset }) = (self.sink.folder.path(self.task.index, self.place.part), self.place);
            // A worker that has been replaced may have made the part since, with the same bytes.
            let is_surplus = self.surplus.is_some();
            let opened = off_thread(move || {
                match File::options()
                    .read(true)
                    .write(true)
                    .create(offset == 0)
                    .create_new(offset == 0 && !is_surplus)
                    .open(path)
                {
                    Err(error) if error.kind() == ErrorKind::NotFound && offset > 0 => Ok(None),
                    Ok(file) => Ok((file.metadata()?.len() >= offset).then(|| Arc::new(file))),
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(io::Error::other(
                        "another program has written a part of the same name there; move that away before going on",
                    )),
                    Err(error) => Err(error),
                }
            });
            self.unsynced = opened.await?;
            if self.unsynced.is_none() {
                self.warn_of_lost_part();
                self.place = Place { part: part + 1, offset: 0 };
            }
        }
    }

    async fn write(&mut self, call: &Call<'_>) -> io::Result<Step> {
        let (file, offset, part_size) = (self.open_part().await?, self.place.offset, self.sink.setup.part_size);
        let mut bytes = if offset == 0 { self.encoder.header() } else { Vec::new() };
        // A part ends at the same tuple however the tuples are batched.
        let step = self.encoder.encode(call, part_size.saturating_sub(offset) as usize, &mut bytes);
        let end = offset + bytes.len() as u64;
        off_thread(move || {
            file.write_all_at(&bytes, offset).and_then(|()| if end >= part_size { file.set_len(end) } else { Ok(()) })
        })
        .await?;
        self.place.offset = end;
        if end >= part_size {
            self.sync().await?;
            self.place = Place { part: self.place.part + 1, offset: 0 };
        }
        Ok(step)
    }

    async fn sync(&mut self) -> io::Result<()> {
        let (Some(file), sink, offset) = (self.unsynced.take(), self.sink.clone(), self.place.offset) else {
            return Ok(());
        };
        self.tail = off_thread(move || {
            file.sync_data().and_then(|()| sink.folder.sync()).and_then(|()| tail_of(&file, offset))
        })
        .await?;
        Ok(())
    }
}

#[async_trait]
impl Bolt for Writer {
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault> {
        self.write(&call).await.map_err(|error| self.sink.fault(error))
    }

    async fn flush(&mut self) -> Result<Option<Batch>, Fault> {
        self.sync().await.map_err(|error| self.sink.fault(error))?;
        self.surplus.iter_mut().for_each(|(_, barriers)| *barriers -= 1);
        // Committed tuples come to the same bytes again, which leaves nothing to cut. Then a worker
        // that has been replaced cannot take away what its successor wrote.
        if let Some((end, _)) = self.surplus.take_if(|(_, barriers)| *barriers == 0)
            && (end > self.place || !self.task.is_committed)
        {
            let (sink, task, place) = (self.sink.clone(), self.task.index, self.place);
            off_thread(move || sink.folder.cut(task, place, end.part)).await.map_err(|error| self.sink.fault(error))?;
        }
        Ok(Some(State { place: self.place, tail: self.tail, setup: self.sink.setup }.encode()))
    }
}
