//! The command `gale`.

mod build;
mod catalog;
mod check;
mod exit;
mod run;
mod state;
mod summary;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Longer than an epoch, so that each commit uses the memory of the one before and not new pages.
const FREED_MEMORY_KEPT_MILLIS: std::ffi::c_long = 5000;

/// A stream processor that runs YAML topologies of WASM components.
#[derive(Parser)]
#[command(
    name = "gale",
    version,
    after_help = "Exit status: 0 done, 1 the topology failed, 2 the command or the spec is wrong."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a topology in this process until its spouts end, going on from an unfinished run
    Run {
        /// The topology's YAML file
        spec: PathBuf,
        #[command(flatten)]
        options: SpecOptions,
        #[command(flatten)]
        resuming: Resuming,
    },
    /// Check a spec and its components, without running it
    Check {
        /// The topology's YAML file
        spec: PathBuf,
        #[command(flatten)]
        options: SpecOptions,
    },
    /// Build a component's folder, or all that a spec uses, and print each .wasm path
    Build {
        /// A folder of source, or a topology's YAML file
        path: PathBuf,
        #[command(flatten)]
        options: SpecOptions,
    },
    /// Print a component's committed state
    State {
        /// The topology's name
        name: String,
        /// The component's name
        component: String,
        /// Only this key: a value for each of its fields
        #[arg(allow_negative_numbers = true)]
        key: Vec<String>,
        /// The folder of the state [default: .gale/NAME]
        #[arg(long, value_name = "DIR")]
        state: Option<PathBuf>,
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
struct Resuming {
    /// The folder for the state [default: .gale/NAME]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Start anew, and lose the state of an unfinished run
    #[arg(long)]
    fresh: bool,
    /// Go on without this saved state
    #[arg(long, value_name = "COMPONENT[.FIELD]")]
    drop_state: Vec<gale_engine::DroppedState>,
}

#[derive(Args)]
struct SpecOptions {
    /// Give one of the spec's params a value; a path is relative to the current folder
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    set: Vec<(String, String)>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

fn main() -> ExitCode {
    // SAFETY: no other thread is running yet.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, FREED_MEMORY_KEPT_MILLIS) };
    let (result, as_json) = match Cli::parse().command {
        Command::Run { spec, options, resuming } => (run::run(&spec, &options, resuming), options.json),
        Command::Check { spec, options } => (check::check(&spec, &options), options.json),
        Command::Build { path, options } => (build::build(&path, &options), options.json),
        Command::State { name, component, key, state, json } => {
            (state::show(&state::folder(state.as_deref(), &name), &name, &component, &key, json), json)
        }
    };
    result.map_or_else(|exit| exit.report(as_json), |()| ExitCode::SUCCESS)
}
