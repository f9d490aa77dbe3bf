//! From a stream of bytes to tuples, in the formats `lines`, `jsonl` and `csv`.

mod bookmark;
mod csv;
mod decoder;
mod feed;
mod jsonl;
mod number;
mod schema;
#[cfg(test)]
mod tests;
mod time;

use std::fs::File;
use std::io;

use gale_engine::{Emitted, Fault, Progress, Read, Unparsed, Waker};

pub(crate) use bookmark::{Bookmark, HEAD_BYTES};
pub(crate) use decoder::Decoder;
pub(crate) use feed::CHUNK_BYTES;
use feed::Feed;
pub(crate) use schema::{Format, Schema};

enum Source {
    /// A file that has been in the system's cache so far, with what its feed would wake.
    Cached(Option<(File, Waker)>),
    File(Feed),
    /// Its writer may have nothing to say.
    Pipe(Feed),
}

/// Reads one file or pipe to its end, with no wait on the executor's thread.
pub(crate) struct Reader {
    /// What messages call the input.
    name: String,
    source: Source,
    pub decoder: Decoder,
}

impl Reader {
    /// The file must be at the decoder's bookmark.
    pub fn of_file(name: String, decoder: Decoder, waker: Waker, file: File) -> Self {
        Self { name, source: Source::Cached(Some((file, waker))), decoder }
    }

    pub fn of_pipe<R: io::Read>(
        name: String,
        decoder: Decoder,
        wake: impl Fn() + Send + 'static,
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
    ) -> Self {
        Self { name, source: Source::Pipe(Feed::start(open, wake)), decoder }
    }

    pub fn read(&mut self, limit: usize) -> Result<Read, Fault> {
        // Only a feed that was found empty is sure to wake the spout again.
        let mut is_dry = false;
        while !is_dry && self.decoder.wants_more() {
            match &mut self.source {
                Source::Cached(cached) => {
                    let is_spent =
                        |(file, _): &mut (File, _)| !self.decoder.add_with(|room| feed::read_cached(file, room));
                    if let Some((file, waker)) = cached.take_if(is_spent) {
                        self.source = Source::File(Feed::start(|| Ok(file), move || waker.wake()));
                    }
                }
                Source::File(feed) | Source::Pipe(feed) => {
                    match feed.take().map_err(|error| unreadable(&self.name, error))? {
                        Some(bytes) => self.decoder.add(bytes),
                        None => is_dry = true,
                    }
                }
            }
        }
        let read = decode(&mut self.decoder, &self.name, limit)?;
        let progress = match read.progress {
            Progress::Waiting if !is_dry => Progress::More,
            Progress::Waiting if matches!(self.source, Source::Pipe(_)) => Progress::Listening,
            progress => progress,
        };
        Ok(Read { progress, ..read })
    }
}

pub(crate) fn unreadable(name: &str, cause: impl std::fmt::Display) -> Fault {
    Fault::Failed(cannot_read(name, cause))
}

pub(crate) fn cannot_read(name: &str, cause: impl std::fmt::Display) -> String {
    format!("cannot read `{name}`: {cause}")
}

/// Up to `limit` of the decoder's records, from the input that messages call `name`.
pub(crate) fn decode(decoder: &mut Decoder, name: &str, limit: usize) -> Result<Read, Fault> {
    let decoded = decoder.decode(limit).map_err(|(line, cause)| Fault::Failed(format!("{name}:{line}: {cause}")))?;
    let unparsed = decoded.rejects.into_iter().map(|reject| Unparsed {
        raw: reject.raw,
        origin: format!("{name}:{}", reject.line),
        cause: reject.cause,
    });
    Ok(Read {
        streams: vec![Emitted { tuples: decoded.tuples, ..Emitted::default() }],
        unparsed: unparsed.collect(),
        position: None,
        progress: decoded.progress,
    })
}
