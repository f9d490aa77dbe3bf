//! `follow: true`: reads a file as it grows, is truncated, or is rotated away.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use gale_engine::{Fault, Progress, Read};

use super::inputs::Followed;
use crate::off_thread;
use crate::read::{self, CHUNK_BYTES, Decoder, Schema};

/// Each read takes this much of the one before again. If that differs, the content was replaced,
/// even though the file may have grown past its old size meanwhile.
const OVERLAP_BYTES: usize = 4096;
/// A file that was renamed or deleted may still be written to. It ends once it is quiet this long.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Follower {
    name: String,
    followed: Followed,
    schema: Arc<Schema>,
    pub decoder: Decoder,
    /// How much of the file the decoder has been given, and the last of that.
    given: u64,
    overlap: Vec<u8>,
    /// The file's size and time when nothing new was last found.
    quiet_at: Option<(u64, SystemTime)>,
    /// When it last had new bytes, or was still matched.
    last_alive: Instant,
    /// The decoder is finishing the old content, and the new is next.
    was_replaced: bool,
    /// The size that the content was last seen to have.
    known_size: u64,
    /// How much was replaced before it could be read, until that is reported.
    pub lost_bytes: Option<u64>,
}

pub(super) fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let (mut bytes, mut filled) = (vec![0; length], 0);
    while let read @ 1.. = file.read_at(&mut bytes[filled..], offset + filled as u64)? {
        filled += read;
    }
    bytes.truncate(filled);
    Ok(bytes)
}

impl Follower {
    /// Goes on from the decoder's bookmark. It may block.
    pub fn new(name: String, followed: Followed, schema: Arc<Schema>, decoder: Decoder) -> io::Result<Self> {
        let given = decoder.bookmark().offset;
        let overlap_bytes = given.min(OVERLAP_BYTES as u64);
        let mut overlap = read_at(&followed.file, given - overlap_bytes, overlap_bytes as usize)?;
        // If the file is already too short for it, the first read finds that it differs.
        overlap.resize(overlap_bytes as usize, 0);
        Ok(Self {
            name,
            followed,
            schema,
            decoder,
            given,
            overlap,
            quiet_at: None,
            last_alive: Instant::now(),
            was_replaced: false,
            known_size: given,
            lost_bytes: None,
        })
    }

    pub async fn read(&mut self, limit: usize) -> Result<Read, Fault> {
        let is_dry =
            self.decoder.wants_more() && !self.feed().await.map_err(|error| read::unreadable(&self.name, error))?;
        let mut read = read::decode(&mut self.decoder, &self.name, limit)?;
        read.progress = match read.progress {
            Progress::Waiting if is_dry => Progress::CaughtUp,
            Progress::Waiting => Progress::More,
            Progress::Ended if std::mem::take(&mut self.was_replaced) => {
                (self.decoder, self.given, self.overlap) = (Decoder::new(self.schema.clone()), 0, Vec::new());
                Progress::More
            }
            other => other,
        };
        Ok(read)
    }

    /// Gives the decoder more bytes or their end, and says whether there was either.
    async fn feed(&mut self) -> io::Result<bool> {
        let status = self.followed.file.metadata()?;
        let stamp = (status.len(), status.modified()?);
        if self.quiet_at != Some(stamp) && self.feed_new(status.len()).await? {
            (self.quiet_at, self.last_alive) = (None, Instant::now());
            return Ok(true);
        }
        self.quiet_at = Some(stamp);
        if self.followed.is_matched.load(Relaxed) {
            self.last_alive = Instant::now();
        } else if self.last_alive.elapsed() >= GRACE {
            self.decoder.add(Vec::new());
            return Ok(true);
        }
        Ok(false)
    }

    async fn feed_new(&mut self, size: u64) -> io::Result<bool> {
        let (file, start) = (self.followed.file.clone(), self.given - self.overlap.len() as u64);
        let length = self.overlap.len() + size.saturating_sub(self.given).min(CHUNK_BYTES as u64) as usize;
        let bytes = off_thread(move || read_at(&file, start, length)).await?;
        match bytes.strip_prefix(self.overlap.as_slice()) {
            Some([]) => return Ok(false),
            Some(new) => {
                self.known_size = size;
                self.given += new.len() as u64;
                self.decoder.add(new.to_vec());
                self.overlap = bytes[bytes.len().saturating_sub(OVERLAP_BYTES)..].to_vec();
            }
            None => {
                self.was_replaced = true;
                self.lost_bytes = std::mem::take(&mut self.known_size).checked_sub(self.given).filter(|lost| *lost > 0);
                if self.lost_bytes.is_some() {
                    self.decoder.drop_half_line();
                }
                self.decoder.add(Vec::new());
            }
        }
        Ok(true)
    }
}
