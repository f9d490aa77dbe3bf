//! From a stream of bytes to tuples, in the formats `lines`, `jsonl` and `csv`.

mod csv;
mod decoder;
mod feed;
mod jsonl;
mod number;
mod schema;
#[cfg(test)]
mod tests;
mod time;

use std::io;
use std::sync::Arc;

use gale_engine::{Emitted, Fault, Progress, Read, Unparsed, Waker};

use decoder::Decoder;
use feed::Feed;
pub(crate) use schema::{Format, Schema};

/// Reads one file or pipe, with no wait on the executor's thread.
pub(crate) struct Reader {
    /// What messages call the input.
    name: String,
    feed: Feed,
    decoder: Decoder,
}

impl Reader {
    pub fn start<R: io::Read>(
        name: String,
        schema: Arc<Schema>,
        waker: Waker,
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
    ) -> Self {
        Self { name, feed: Feed::start(open, waker), decoder: Decoder::new(schema) }
    }

    pub fn read(&mut self, limit: usize) -> Result<Read, Fault> {
        // Only a feed that was found empty is sure to wake the spout again.
        let mut is_dry = false;
        while !is_dry && self.decoder.wants_more() {
            match self.feed.take().map_err(|error| Fault::Failed(format!("cannot read `{}`: {error}", self.name)))? {
                Some(bytes) => self.decoder.add(bytes),
                None => is_dry = true,
            }
        }
        let decoded = self
            .decoder
            .decode(limit)
            .map_err(|(line, cause)| Fault::Failed(format!("{}:{line}: {cause}", self.name)))?;
        let unparsed = decoded.rejects.into_iter().map(|reject| Unparsed {
            raw: reject.raw,
            origin: format!("{}:{}", self.name, reject.line),
            cause: reject.cause,
        });
        Ok(Read {
            streams: vec![Emitted { tuples: decoded.tuples, ..Emitted::default() }],
            unparsed: unparsed.collect(),
            position: None,
            progress: if decoded.progress == Progress::Waiting && !is_dry { Progress::More } else { decoded.progress },
        })
    }
}
