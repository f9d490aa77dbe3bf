//! `gale run`: a topology in this process.

use std::io::IsTerminal;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use gale_engine::{Blame, Code, Options, Outcome, RunError, Store, Topology};
use gale_spec::{Plan, Problems, Spec, Uses};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval_at};

use crate::exit::Exit;
use crate::summary::Summary;
use crate::terminal::{self, Terminal};
use crate::{Resuming, SpecOptions, catalog, state};

const PROGRESS_PERIOD: Duration = Duration::from_millis(500);
/// One request may come as two signals: to the process, and to its group.
const SIGNAL_ECHO: Duration = Duration::from_millis(300);

pub fn run(path: &Path, options: &SpecOptions, resuming: Resuming) -> Result<(), Exit> {
    // Each followed file stays open, and the usual soft limit is only 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let spec = Spec::load(path, &options.set)?;
    let (plan, code, runtime) = catalog::plan(&spec)?;
    let result = runtime.block_on(open_and_run(&spec, Arc::new(plan), code, resuming, options.json));
    // After a failure, a thread may still be waiting for a pipe.
    runtime.shutdown_background();
    result
}

async fn open_and_run(
    spec: &Spec,
    plan: Arc<Plan>,
    code: Vec<Code>,
    resuming: Resuming,
    as_json: bool,
) -> Result<(), Exit> {
    let reads_stdin = spec.uses()?.iter().any(|(uses, _)| matches!(uses, Uses::BuiltIn(name) if name == "stdin"));
    let is_typed_into = reads_stdin && std::io::stdin().is_terminal();
    let terminal = Arc::new(Terminal::new(!as_json && !is_typed_into, plan.secrets.clone()));
    let store = Store::lock(&state::folder(resuming.state.as_deref(), &plan.name))?;
    let options =
        Options { is_fresh: resuming.fresh, dropped: resuming.drop_state, ..Options::new(terminal.clone(), store) };
    let topology = Topology::open(plan.clone(), code, options).await.map_err(|error| refusal(spec, &plan, error))?;
    let (stats, started) = (topology.stats(), Instant::now());
    if stats.commits().epoch > 0 && !as_json {
        let caveat = if reads_stdin { ", and takes standard input as new" } else { "" };
        terminal.note(&format!(
            "{}: goes on from epoch {} of an unfinished run{caveat}; `--fresh` starts anew",
            plan.name,
            stats.commits().epoch
        ));
    }
    topology.notes().iter().filter(|_| !as_json).for_each(|note| terminal.note(&format!("{}: {note}", plan.name)));
    let result = watch(topology, &plan, &terminal, as_json).await;
    terminal.clear_progress();

    let summary = Summary::take(&plan, &stats, started.elapsed());
    let (status, phrase) = match result {
        Ok(Outcome::Finished) => ("finished", "finished in"),
        Ok(Outcome::Stopped | Outcome::OutputClosed) => ("stopped", "stopped after"),
        Err(_) => ("failed", "failed after"),
    };
    terminal::tell(&if as_json { summary.json(status) } else { summary.table(phrase, &Summary::at_start(&plan)) });
    if matches!(result, Ok(Outcome::OutputClosed)) && !as_json {
        terminal::tell(
            "standard output was closed, so the run did not finish; the same command goes on from its last commit",
        );
    }
    result.map(drop)
}

/// A component that cannot open has been given something wrong by the spec.
fn refusal(spec: &Spec, plan: &Plan, error: RunError) -> Exit {
    let Blame::Component(component) = error.blame else { return error.into() };
    let mut problems = Problems::default();
    problems.add(plan[component].span, error.message);
    Exit::Spec(spec.error(problems))
}

/// Runs the topology, showing its progress and minding signals.
async fn watch(topology: Topology, plan: &Plan, terminal: &Terminal, as_json: bool) -> Result<Outcome, Exit> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let (stats, stopper, started, mut asked_at) =
        (topology.stats(), topology.stopper(), Instant::now(), None::<Instant>);
    let mut running = pin!(topology.run());
    let mut beat = interval_at((started + PROGRESS_PERIOD).into(), PROGRESS_PERIOD);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut earlier = Summary::at_start(plan);
    loop {
        tokio::select! {
            result = &mut running => return result.map_err(|error| Exit::Failed(plan.secrets.hide(&error.message))),
            _ = beat.tick() => {
                let now = Summary::take(plan, &stats, started.elapsed());
                let line = || if as_json { now.json("active") } else { now.line() };
                terminal.show_progress(started.elapsed(), || now.table("running for", &earlier), line);
                earlier = now;
                continue;
            }
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        match asked_at {
            Some(then) if then.elapsed() < SIGNAL_ECHO => continue,
            Some(_) => {
                return Err(Exit::Failed("stopped at once; the same command goes on from the last commit".to_owned()));
            }
            None => asked_at = Some(Instant::now()),
        }
        stopper.stop();
        if !as_json {
            terminal.note("stopping once the tuples on their way are committed; Ctrl-C again stops at once");
        }
    }
}
