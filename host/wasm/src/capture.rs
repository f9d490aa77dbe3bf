//! What a guest prints and logs. It is held until the call returns, so that the search for a
//! crashing tuple does not repeat it, and so that a crash can quote the guest's last words.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use gale_engine::{Level, TaskContext};
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

const HELD_BYTES: usize = 1 << 16;
const QUOTED_LINES: usize = 20;

#[derive(Default)]
struct Held {
    /// Runs of text at one level, which `true` marks as from standard error.
    runs: Vec<(Level, bool, Vec<u8>)>,
    bytes: usize,
}

/// Clones write to the same place.
#[derive(Clone)]
pub(crate) struct Capture {
    held: Arc<Mutex<Held>>,
    /// `None` while a component is only described, when nothing is logged.
    task: Option<Arc<TaskContext>>,
    is_stderr: bool,
}

impl Capture {
    pub fn new(task: Option<&TaskContext>) -> Self {
        Self { held: Arc::default(), task: task.cloned().map(Arc::new), is_stderr: false }
    }

    pub fn stderr(&self) -> Self {
        Self { is_stderr: true, ..self.clone() }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, level: Level, text: &[u8]) {
        let mut held = self.held();
        match held.runs.last_mut() {
            Some((last, is_stderr, run)) if (*last, *is_stderr) == (level, self.is_stderr) => {
                run.extend_from_slice(text)
            }
            _ => held.runs.push((level, self.is_stderr, text.to_vec())),
        }
        held.bytes += text.len() + 1;
        if held.bytes > HELD_BYTES {
            drop(held);
            self.publish();
        }
    }

    pub fn warn(&self, message: &str) {
        self.add(Level::Warn, format!("{message}\n").as_bytes());
    }

    /// Logs what is held.
    pub fn publish(&self) {
        let runs = std::mem::take(&mut *self.held()).runs;
        let Some(task) = &self.task else { return };
        for (level, _, run) in runs {
            String::from_utf8_lossy(&run).lines().for_each(|line| task.console.log(task, level, line));
        }
    }

    /// Takes the last that the guest wrote to standard error, which is where a panic's message goes.
    pub fn take_last_words(&self) -> Option<String> {
        let (_, _, run) = self.held().runs.pop_if(|(_, is_stderr, _)| *is_stderr)?;
        Some(last_lines(&run).join("\n"))
    }

    /// Takes the last lines of all that is held.
    pub fn take_last_lines(&self) -> Vec<String> {
        last_lines(&std::mem::take(&mut *self.held()).runs.into_iter().flat_map(|(.., run)| run).collect::<Vec<u8>>())
    }
}

/// Without Rust's advice to set a variable that the guest cannot see.
fn last_lines(text: &[u8]) -> Vec<String> {
    let mut lines: Vec<String> = String::from_utf8_lossy(text)
        .trim()
        .lines()
        .filter(|line| !line.contains("RUST_BACKTRACE"))
        .map(str::to_owned)
        .collect();
    lines.split_off(lines.len().saturating_sub(QUOTED_LINES))
}

impl IsTerminal for Capture {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Capture {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl AsyncWrite for Capture {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.add(Level::Info, bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[async_trait::async_trait]
impl Pollable for Capture {
    async fn ready(&mut self) {}
}

impl OutputStream for Capture {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.add(Level::Info, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(HELD_BYTES)
    }
}
