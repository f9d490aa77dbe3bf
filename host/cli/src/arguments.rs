//! The command line.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use gale_cluster::{Client, ClusterFile, Listen};
use gale_engine::DroppedState;

use crate::exit::Exit;

const CLUSTER_VARIABLE: &str = "GALE_CLUSTER";

/// A stream processor that runs YAML topologies of WASM components.
#[derive(Parser)]
#[command(
    name = "gale",
    version,
    after_help = "Exit status: 0 done, 1 the topology or the cluster failed, 2 the command or the spec is wrong."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Report in JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a topology in this process until its spouts end, going on from an unfinished run
    Run {
        #[command(flatten)]
        spec: SpecArguments,
        /// The folder for the state [default: .gale/NAME]
        #[arg(long, value_name = "DIR")]
        state: Option<PathBuf>,
        #[command(flatten)]
        resuming: Resuming,
    },
    /// Check a spec and its components, without running it
    Check(SpecArguments),
    /// Build a component's folder, or all that a spec uses, and print each .wasm path
    Build {
        /// A folder of source, or a topology's YAML file
        path: PathBuf,
        #[command(flatten)]
        params: Params,
    },
    /// Start a topology on a cluster, and return when it runs
    Submit {
        #[command(flatten)]
        spec: SpecArguments,
        /// Call it this, whatever the spec says
        #[arg(long, value_parser = parse_name)]
        name: Option<String>,
        #[command(flatten)]
        resuming: Resuming,
        #[command(flatten)]
        cluster: ClusterArgument,
    },
    /// List the topologies
    List(Target),
    /// Show what a topology is doing
    Status(Topology),
    /// Print a component's committed state
    State {
        #[command(flatten)]
        topology: Topology,
        /// The component's name
        component: String,
        /// Only this key: a value for each of its fields
        #[arg(allow_negative_numbers = true)]
        key: Vec<String>,
    },
    /// Have a topology's spouts go on, or a failed topology go on from its last commit
    Activate(Topology),
    /// Pause a topology's spouts
    Deactivate(Topology),
    /// Drain and stop a topology, keeping its state
    Kill {
        #[command(flatten)]
        topology: Topology,
        /// How long it may take to drain; then it is stopped at its last commit
        #[arg(short, long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
        wait: Duration,
        /// Delete its state too
        #[arg(long)]
        purge: bool,
    },
    /// Set up a cluster
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Assign topologies to supervisors; run several, and one leads
    Nimbus {
        #[command(flatten)]
        listen: ListenArguments,
        #[command(flatten)]
        cluster: ClusterArgument,
    },
    /// Start and stop this host's workers
    Supervisor {
        /// The folder for the workers' logs
        #[arg(long)]
        dir: PathBuf,
        /// What `hosts` calls it [default: this host's name]
        #[arg(long, value_parser = parse_host_name)]
        name: Option<String>,
        /// How many workers it may have
        #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1000))]
        slots: u16,
        #[command(flatten)]
        listen: ListenArguments,
        #[command(flatten)]
        cluster: ClusterArgument,
    },
    /// What a supervisor starts
    #[command(hide = true)]
    Worker {
        /// Lets the next supervisor know it
        owner: String,
        topology: String,
        id: String,
        #[command(flatten)]
        listen: ListenArguments,
        #[command(flatten)]
        cluster: ClusterArgument,
    },
}

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Make the cluster file, with addresses and new credentials
    Init {
        /// HOST:PORT of each ZooKeeper server, with commas between
        #[arg(long, value_name = "HOSTS")]
        zookeeper: String,
        /// For components and checkpoints: file:///PATH, which every host shares, or s3://BUCKET/PREFIX
        #[arg(long, value_name = "URL")]
        store: String,
        /// The file to make
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Run a whole cluster on this machine until Ctrl-C, ZooKeeper included
    Up {
        /// How many supervisors
        #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=100))]
        supervisors: u16,
        /// The folder for its data, its logs and cluster.yaml
        #[arg(long, default_value = ".gale/.cluster")]
        dir: PathBuf,
    },
}

#[derive(Args)]
pub struct SpecArguments {
    /// The topology's YAML file
    #[arg(value_name = "SPEC")]
    pub path: PathBuf,
    #[command(flatten)]
    pub params: Params,
}

#[derive(Args)]
pub struct Params {
    /// Give one of the spec's params a value; a path is relative to the current folder
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    pub set: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Resuming {
    /// Start anew, and lose the state of an unfinished run
    #[arg(long)]
    pub fresh: bool,
    /// Go on without this saved state
    #[arg(long, value_name = "COMPONENT[.FIELD]")]
    pub drop_state: Vec<DroppedState>,
}

#[derive(Args)]
pub struct ClusterArgument {
    /// The cluster file [default: $GALE_CLUSTER]
    #[arg(long, value_name = "FILE")]
    cluster: Option<PathBuf>,
}

impl ClusterArgument {
    fn path(&self) -> Option<PathBuf> {
        self.cluster.clone().or(std::env::var_os(CLUSTER_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from))
    }

    pub fn file(&self) -> Result<ClusterFile, Exit> {
        let missing = || {
            Exit::Usage(format!(
                "give `--cluster FILE` or set {CLUSTER_VARIABLE}; `gale cluster up` and `gale cluster init` make that file"
            ))
        };
        Ok(ClusterFile::read(&self.path().ok_or_else(missing)?)?)
    }
}

/// A cluster, or else the runs that were started in the current folder.
#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    cluster: ClusterArgument,
    /// The state folder of a `gale run` [default: .gale/NAME]
    #[arg(long, value_name = "DIR", conflicts_with = "cluster")]
    state: Option<PathBuf>,
}

impl Target {
    pub fn client(&self) -> Result<Client, Exit> {
        match self.state.is_none() && self.cluster.path().is_some() {
            true => Ok(Client::of_cluster(self.cluster.file()?)?),
            false => Ok(Client::local(self.state.clone())),
        }
    }
}

#[derive(Args)]
pub struct Topology {
    /// The topology's name
    #[arg(value_parser = parse_name)]
    pub name: String,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct ListenArguments {
    /// The address at which the other hosts reach this one [default: the one on the way to ZooKeeper]
    #[arg(long, value_name = "IP")]
    listen: Option<IpAddr>,
    /// The UDP ports to choose from, one for each process [default: any]
    #[arg(long, value_name = "FIRST[-LAST]", value_parser = parse_ports)]
    ports: Option<RangeInclusive<u16>>,
}

impl From<ListenArguments> for Listen {
    fn from(ListenArguments { listen, ports }: ListenArguments) -> Self {
        Self { ip: listen, ports }
    }
}

fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

fn parse_name(text: &str) -> Result<String, String> {
    gale_spec::check_name(text).map(|()| text.to_owned())
}

fn parse_host_name(text: &str) -> Result<String, String> {
    gale_spec::check_host_name(text).map(|()| text.to_owned())
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok().filter(|seconds| *seconds <= 86_400.0);
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("expected seconds, from 0 to 86400")
}

fn parse_ports(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let ports = first.parse().and_then(|first| Ok(first..=last.parse()?)).ok();
    ports.filter(|ports| *ports.start() > 0 && !ports.is_empty()).ok_or("expected a port or a range, such as 6700-6710")
}
