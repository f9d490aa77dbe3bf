//! The command `gale`.

mod build;
mod catalog;
mod check;
mod exit;
mod run;
mod summary;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Run a topology in this process, until its spouts end or Ctrl-C
    Run {
        /// The topology's YAML file
        spec: PathBuf,
        #[command(flatten)]
        options: SpecOptions,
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
    let (result, options) = match Cli::parse().command {
        Command::Run { spec, options } => (run::run(&spec, &options), options),
        Command::Check { spec, options } => (check::check(&spec, &options), options),
        Command::Build { path, options } => (build::build(&path, &options), options),
    };
    result.map_or_else(|exit| exit.report(options.json), |()| ExitCode::SUCCESS)
}
