//! `gale run`: a topology in this process.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use gale_engine::{Code, Options, Outcome, RunError, Topology};
use gale_spec::{Plan, Problems, Spec};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval_at};

use crate::exit::Exit;
use crate::summary::Summary;
use crate::terminal::{self, Terminal};
use crate::{SpecOptions, catalog};

const PROGRESS_PERIOD: Duration = Duration::from_millis(500);

pub fn run(path: &Path, options: &SpecOptions) -> Result<(), Exit> {
    let spec = Spec::load(path, &options.set)?;
    let (plan, code, runtime) = catalog::plan(&spec)?;
    let result = runtime.block_on(open_and_run(&spec, Arc::new(plan), code, options.json));
    // After a failure, a thread may still be waiting for a pipe.
    runtime.shutdown_background();
    result
}

async fn open_and_run(spec: &Spec, plan: Arc<Plan>, code: Vec<Code>, as_json: bool) -> Result<(), Exit> {
    let terminal = Arc::new(Terminal::new());
    let topology = Topology::open(plan.clone(), code, Options::new(terminal.clone()))
        .await
        .map_err(|error| refusal(spec, &plan, error))?;
    let (stats, started) = (topology.stats(), Instant::now());
    let result = watch(topology, &plan, &terminal, as_json).await;
    terminal.clear_progress();

    let summary = Summary::take(&plan, &stats, started.elapsed());
    let (status, phrase) = match result {
        Ok(Outcome::Finished) => ("finished", "finished in"),
        Ok(Outcome::Stopped) => ("stopped", "stopped after"),
        Err(_) => ("failed", "failed after"),
    };
    terminal::tell(&if as_json { summary.json(status) } else { summary.table(phrase, &Summary::at_start(&plan)) });
    result.map(drop)
}

/// A component that cannot open has been given something wrong by the spec.
fn refusal(spec: &Spec, plan: &Plan, error: RunError) -> Exit {
    let Some(component) = error.component else { return Exit::Failed(error.message) };
    let mut problems = Problems::default();
    problems.add(plan[component].span, error.message);
    Exit::Spec(spec.error(problems))
}

/// Runs the topology, showing its progress and minding signals.
async fn watch(topology: Topology, plan: &Plan, terminal: &Terminal, as_json: bool) -> Result<Outcome, Exit> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let (stats, mut stopper, started) = (topology.stats(), Some(topology.stopper()), Instant::now());
    let mut running = pin!(topology.run());
    let mut beat = interval_at((started + PROGRESS_PERIOD).into(), PROGRESS_PERIOD);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut earlier = Summary::at_start(plan);
    loop {
        tokio::select! {
            result = &mut running => return result.map_err(|error| Exit::Failed(error.message)),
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
        stopper
            .take()
            .ok_or_else(|| Exit::Failed("stopped at once, with tuples still on their way".to_owned()))?
            .stop();
        if !as_json {
            terminal.note("stopping once the tuples on their way are through; Ctrl-C again stops at once");
        }
    }
}
