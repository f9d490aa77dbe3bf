//! The command line.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use gale_cluster::{Client, ClusterFile, Listen};
use gale_engine::DroppedState;

use crate::exit::Exit;

pub const USUAL_PROBATION: &str = "2s";
const LONGEST_PROBATION: Duration = Duration::from_secs(3600);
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
        /// When the spec or a component's source is saved, build it and change the topology
        #[arg(long)]
        watch: bool,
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
    /// Start a topology on a cluster, or change the running one of that name, and return when it runs
    Submit(Submit),
    /// Change a component's code while it runs, keeping its state; if the new code fails, the old goes on
    Swap {
        #[command(flatten)]
        topology: Topology,
        /// The component's name
        component: String,
        /// A folder of source, or a .wasm file
        path: PathBuf,
        #[command(flatten)]
        probation: Probation,
        #[command(flatten)]
        dropping: Dropping,
    },
    /// Go back to the version before, dropping the fields of state that were added since
    Rollback {
        #[command(flatten)]
        topology: Topology,
        #[command(flatten)]
        dropping: Dropping,
    },
    /// List a topology's versions
    History(Topology),
    /// Change a topology's size while it runs, and spread its workers anew
    Rebalance {
        #[command(flatten)]
        topology: Topology,
        /// How many workers
        #[arg(short = 'n', long, value_parser = clap::value_parser!(u16).range(1..=1000))]
        workers: Option<u16>,
        /// How many executors a component has; more than its tasks raises those
        #[arg(short, long, value_name = "COMPONENT=EXECUTORS", value_parser = parse_executors)]
        executors: Vec<(String, usize)>,
        #[command(flatten)]
        dropping: Dropping,
    },
    /// Hand a supervisor's work over to others, until it is started again
    Drain {
        /// The supervisor's name
        #[arg(value_parser = parse_host_name)]
        supervisor: String,
        /// Let it take work again
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        cluster: ClusterArgument,
    },
    /// Write a topology's last commit with its spec and components, for `submit --from`
    Save {
        #[command(flatten)]
        topology: Topology,
        /// A new folder, file:///PATH or s3://BUCKET/PREFIX
        url: String,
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
    #[command(flatten)]
    pub dropping: Dropping,
}

#[derive(Args)]
pub struct Submit {
    /// The topology's YAML file [default: the one that was saved, under --from]
    #[arg(required_unless_present = "from")]
    pub spec: Option<PathBuf>,
    #[command(flatten)]
    pub params: Params,
    /// Call it this, whatever the spec says
    #[arg(long, value_parser = parse_name)]
    pub name: Option<String>,
    #[command(flatten)]
    pub resuming: Resuming,
    /// Go on from what `gale save` wrote there, and lose any other state
    #[arg(long, value_name = "URL", conflicts_with = "fresh")]
    pub from: Option<String>,
    /// Only print how it differs from the running topology
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub probation: Probation,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct Probation {
    /// How long new code runs before any of its work is committed
    #[arg(long, value_name = "DURATION", default_value = USUAL_PROBATION, value_parser = parse_probation)]
    pub probation: Duration,
}

#[derive(Args)]
pub struct Dropping {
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
    pub fn is_cluster(&self) -> bool {
        self.state.is_none() && self.cluster.path().is_some()
    }

    pub fn client(&self) -> Result<Client, Exit> {
        match self.is_cluster() {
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

fn parse_executors(text: &str) -> Result<(String, usize), &'static str> {
    let parse = |(name, count): (&str, &str)| Some((name.to_owned(), count.parse().ok()?));
    text.split_once('=').and_then(parse).ok_or("expected COMPONENT=EXECUTORS, such as count=4")
}

pub fn parse_probation(text: &str) -> Result<Duration, &'static str> {
    let parsed = humantime::parse_duration(text).ok().filter(|probation| *probation <= LONGEST_PROBATION);
    parsed.ok_or("expected a duration of up to an hour, with a unit, such as 0s, 500ms or 1m")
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
