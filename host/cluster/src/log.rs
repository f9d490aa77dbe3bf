//! The log of a nimbus, a supervisor or a worker: lines on standard error, each with its time.

use std::io::{self, Write};

use gale_engine::{Console, Level, TaskContext, printable};

/// The text may quote users' data, so control characters are escaped.
pub(crate) fn log(text: &str) {
    let time = jiff::Timestamp::now();
    let lines: String = text.lines().map(|line| format!("{time:.3} {}\n", printable(line))).collect();
    // There is nowhere left to report that this failed.
    let _ = io::stderr().write_all(lines.as_bytes());
}

/// A worker's console. Its supervisor sends both standard streams to the topology's log.
pub(crate) struct Log;

impl Console for Log {
    fn log(&self, task: &TaskContext, level: Level, message: &str) {
        log(&task.log_line(level, message));
    }

    fn print(&self, lines: &[u8]) -> io::Result<()> {
        // In one write, so that it does not mix with another worker's lines.
        io::stderr().write_all(lines)
    }
}
