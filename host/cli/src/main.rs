//! The command `gale`.

mod arguments;
mod build;
mod change;
mod check;
mod daemons;
mod exit;
mod manage;
mod run;
mod state;
mod summary;
mod terminal;
mod up;
mod watch;

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use gale_cluster::{Edit, Terms};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use arguments::{Cli, ClusterCommand, Command, Dropping};
use exit::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Longer than an epoch, so that each commit uses the memory of the one before and not new pages.
const FREED_MEMORY_KEPT_MILLIS: std::ffi::c_long = 5000;

fn main() -> ExitCode {
    // SAFETY: no other thread is running yet.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, FREED_MEMORY_KEPT_MILLIS) };
    // Each followed file stays open, and the usual soft limit is only 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let Cli { command, json } = Cli::parse();
    obey(command, json).map_or_else(|exit| exit.report(json), |()| ExitCode::SUCCESS)
}

fn obey(command: Command, json: bool) -> Result<(), Exit> {
    let terms = |dropping: Dropping| Terms { dropped: dropping.drop_state, ..Terms::default() };
    match command {
        Command::Run { spec, state, resuming, watch } => run::run(&spec, state.as_deref(), resuming, watch, json),
        Command::Check(spec) => check::check(&spec, json),
        Command::Build { path, params } => build::build(&path, &params, json),
        Command::Submit(submit) => change::submit(submit, json),
        Command::Swap { topology, component, path, probation, dropping } => {
            change::swap(&topology, component, path, &Terms { probation: probation.probation, ..terms(dropping) }, json)
        }
        Command::Rollback { topology, dropping } => {
            change::apply(&topology.name, &topology.target, &Edit::Rollback, &terms(dropping), json)
        }
        Command::Rebalance { topology, workers, executors, dropping } => {
            let edit = Edit::Rebalance(workers.map(usize::from), executors);
            change::apply(&topology.name, &topology.target, &edit, &terms(dropping), json)
        }
        Command::History(topology) => manage::history(&topology, json),
        Command::Save { topology, url } => manage::save(&topology, &url, json),
        Command::Drain { supervisor, undo, cluster } => manage::drain(cluster.file()?, &supervisor, undo, json),
        Command::List(target) => manage::list(&target, json),
        Command::Status(topology) => manage::status(&topology, json),
        Command::State { topology, component, key } => state::show(&topology, &component, &key, json),
        Command::Activate(topology) => manage::set_active(&topology, true, json),
        Command::Deactivate(topology) => manage::set_active(&topology, false, json),
        Command::Kill { topology, wait, purge } => manage::kill(&topology, wait, purge, json),
        Command::Cluster(ClusterCommand::Init { zookeeper, store, out }) => daemons::init(&zookeeper, &store, &out),
        Command::Cluster(ClusterCommand::Up { supervisors, dir }) => block_on(up::up(supervisors, &dir)),
        Command::Nimbus { listen, cluster } => daemons::nimbus(&cluster.file()?, &listen.into()),
        Command::Supervisor { dir, name, slots, listen, cluster } => {
            daemons::supervisor(&cluster.file()?, dir, name, slots, listen.into())
        }
        Command::Worker { topology, id, listen, cluster, .. } => {
            let options = gale_cluster::WorkerOptions { topology, id, listen: listen.into() };
            Ok(gale_cluster::run_worker(&cluster.file()?, options)?)
        }
    }
}

/// For commands that run no component.
fn block_on<T>(work: impl Future<Output = Result<T, Exit>>) -> Result<T, Exit> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
