//! Runs topologies: in one process, or as nimbus, supervisors and workers over ZooKeeper and QUIC.
//!
//! Both have the same worker, which follows what is [wanted](records::Wanted) of its topology.
//! Decisions live in types that do no I/O (`scheduler`, `records`, `Liveness`).

mod catalog;
mod client;
mod cluster;
mod config;
mod control;
mod definition;
mod depot;
mod inspection;
mod local;
mod log;
mod network;
mod nimbus;
mod records;
mod rpc;
mod scheduler;
mod setback;
mod status;
mod supervisor;
mod worker;
mod zookeeper;

pub use catalog::{Catalog, Checked, runtime};
pub use client::{Applied, Client, Edit, Refusal, Terms};
pub use cluster::TETHERED;
pub use config::ClusterFile;
pub use local::{Launch, LocalRun};
pub use network::Listen;
pub use nimbus::run as run_nimbus;
pub use records::{Deed, Ending, Entry, How};
pub use setback::Setback;
pub use status::{ComponentProgress, Phase, Progress, Status, WorkerStatus};
pub use supervisor::{SupervisorOptions, run as run_supervisor};
pub use worker::{WorkerOptions, run as run_worker};
