//! `gale run`: a topology in this process.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use gale_cluster::{Catalog, Client, Ending, How, Launch, LocalRun, Progress};
use gale_spec::{Source, Spec, Uses};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval_at};

use crate::arguments::{Resuming, SpecArguments};
use crate::exit::Exit;
use crate::summary::Summary;
use crate::terminal::{self, Terminal};
use crate::watch::Editor;

const PROGRESS_PERIOD: Duration = Duration::from_millis(500);
/// One request may come as two signals: to the process, and to its group.
const SIGNAL_ECHO: Duration = Duration::from_millis(300);

pub fn run(
    arguments: &SpecArguments,
    state: Option<&Path>,
    resuming: Resuming,
    watches: bool,
    as_json: bool,
) -> Result<(), Exit> {
    let source = Source::read(&arguments.path, &arguments.params.set)?;
    let (spec, runtime) = (Spec::of(&source, &|_| true)?, gale_cluster::runtime()?);
    let mut catalog = Catalog::new(runtime.handle().clone())?;
    let checked = catalog.check(&spec)?;
    let reads_stdin =
        spec.requests()?.iter().any(|request| matches!(request.uses, Uses::BuiltIn(name) if name == "stdin"));
    let is_typed_into = reads_stdin && std::io::stdin().is_terminal();
    let (terminal, name) = (Arc::new(Terminal::new(!as_json && !is_typed_into)), checked.plan.name.clone());
    let dir = &Client::state_folder(state, &name);
    let (is_fresh, dropped) = (resuming.fresh, resuming.dropping.drop_state);
    let editor = watches.then(|| Editor::new(source.clone(), &checked, dir, terminal.clone(), as_json));
    let launch = Launch { source, checked, catalog, dir, is_fresh, dropped, console: terminal.clone() };
    let result = runtime.block_on(async {
        let run = LocalRun::start(launch).await.map_err(|setback| Exit::of(setback, &spec))?;
        let watcher = Watcher { name: &name, run: &run, terminal: &terminal, as_json, started: Instant::now() };
        if let epoch @ 1.. = run.at_start.commits.epoch {
            let caveat = if reads_stdin { ", and takes standard input as new" } else { "" };
            watcher.note(&format!(
                "{name}: goes on from epoch {epoch} of an unfinished run{caveat}; `--fresh` starts anew"
            ));
        }
        run.notes.iter().for_each(|note| watcher.note(&format!("{name}: {note}")));
        editor.map(|editor| editor.start()).transpose()?;
        let result = watcher.conclude(watcher.watch().await?);
        run.close().await?;
        result
    });
    // After a failure, a thread may still be waiting for a pipe.
    runtime.shutdown_background();
    result
}

struct Watcher<'a> {
    name: &'a str,
    run: &'a LocalRun,
    terminal: &'a Terminal,
    as_json: bool,
    started: Instant,
}

impl Watcher<'_> {
    fn note(&self, text: &str) {
        if !self.as_json {
            self.terminal.note(text);
        }
    }

    fn summary(&self, progress: Progress) -> Summary<'_> {
        Summary::since(self.name, progress, &self.run.at_start, self.started.elapsed())
    }

    fn at_start(&self) -> Summary<'_> {
        Summary { name: self.name, progress: Progress::default(), elapsed: Duration::ZERO }
    }

    /// Shows the run's progress and minds signals, until it ends.
    async fn watch(&self) -> Result<Ending, Exit> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let (mut earlier, mut asked_at) = (self.at_start(), None::<Instant>);
        let mut beat = interval_at((self.started + PROGRESS_PERIOD).into(), PROGRESS_PERIOD);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                ending = self.run.ending() => return Ok(ending),
                _ = beat.tick() => {
                    let now = self.summary(self.run.progress());
                    let (status, phrase) = if self.run.is_paused() { ("inactive", "inactive after") } else { ("active", "running for") };
                    let line = || if self.as_json { now.json(status) } else { now.line() };
                    self.terminal.show_progress(now.elapsed, || now.table(phrase, &earlier), line);
                    earlier = now;
                    continue;
                }
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            match asked_at {
                Some(then) if then.elapsed() < SIGNAL_ECHO => continue,
                Some(_) => {
                    let how = How::Failed("stopped at once; the same command goes on from the last commit".to_owned());
                    return Ok(Ending { how, progress: self.run.progress() });
                }
                None => asked_at = Some(Instant::now()),
            }
            self.run.stop();
            self.note("stopping once the tuples on their way are committed; Ctrl-C again stops at once");
        }
    }

    fn conclude(&self, Ending { how, progress }: Ending) -> Result<(), Exit> {
        self.terminal.clear_progress();
        let (status, phrase) = match how {
            How::Finished => ("finished", "finished in"),
            How::Stopped | How::OutputClosed => ("stopped", "stopped after"),
            How::Failed(_) => ("failed", "failed after"),
        };
        let summary = self.summary(progress);
        terminal::tell(&if self.as_json { summary.json(status) } else { summary.table(phrase, &self.at_start()) });
        match how {
            How::Failed(cause) => return Err(Exit::Failed(cause)),
            How::OutputClosed => {
                self.note("standard output was closed, so the run did not finish; the same command goes on from its last commit");
            }
            How::Finished | How::Stopped => {}
        }
        Ok(())
    }
}
