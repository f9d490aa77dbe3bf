//! The binary, run as users run it.

mod building;
mod failures;
mod files;
mod flow;
mod harness;
mod refusals;
mod topologies;
mod wordcount;
