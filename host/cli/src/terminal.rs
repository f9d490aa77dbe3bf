//! Standard output, for results, and standard error, for progress and the log.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gale_engine::{Console, Level, TaskContext, printable};
use indicatif::{ProgressBar, ProgressStyle};

use crate::exit::Exit;

/// In a file or a pipe each report stays, so there are few.
const SECONDS_BETWEEN_LOGGED_REPORTS: u64 = 10;

/// Prints a result. A reader that has gone away is no fault.
pub fn print(text: &str) -> Result<(), Exit> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Exit::Failed(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes lines to standard error. They may quote users' data, so control characters are escaped.
pub fn tell(text: &str) {
    let lines: String = text.lines().map(|line| printable(line) + "\n").collect();
    // There is nowhere left to report that this failed.
    let _ = io::stderr().write_all(lines.as_bytes());
}

/// The console of a running topology, which keeps its output clear of the progress lines.
pub struct Terminal {
    progress: ProgressBar,
    shares_screen: bool,
    reports_logged: AtomicU64,
}

impl Terminal {
    /// With `is_live`, progress on a screen is a table that is drawn over and over.
    pub fn new(is_live: bool) -> Self {
        let progress = if is_live { ProgressBar::no_length() } else { ProgressBar::hidden() };
        progress.set_style(ProgressStyle::with_template("{msg}").expect("the template is valid"));
        Self { progress, shares_screen: io::stdout().is_terminal(), reports_logged: AtomicU64::new(0) }
    }

    /// Shows `table` in place of the last one, or logs `line` now and then if there is no screen.
    pub fn show_progress(&self, elapsed: Duration, table: impl FnOnce() -> String, line: impl FnOnce() -> String) {
        let due = elapsed.as_secs() / SECONDS_BETWEEN_LOGGED_REPORTS;
        if !self.progress.is_hidden() {
            self.progress.set_message(table());
        } else if self.reports_logged.swap(due, Relaxed) < due {
            tell(&line());
        }
    }

    pub fn clear_progress(&self) {
        self.progress.finish_and_clear();
    }

    pub fn note(&self, text: &str) {
        self.progress.suspend(|| tell(text));
    }
}

impl Console for Terminal {
    fn log(&self, task: &TaskContext, level: Level, message: &str) {
        self.note(&task.log_line(level, message));
    }

    fn print(&self, lines: &[u8]) -> io::Result<()> {
        let print = || {
            let mut stdout = io::stdout().lock();
            stdout.write_all(lines).and_then(|()| stdout.flush())
        };
        if self.shares_screen { self.progress.suspend(print) } else { print() }
    }
}
