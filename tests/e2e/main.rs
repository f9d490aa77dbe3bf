//! The binary, run as users run it.

mod building;
mod crashes;
mod events;
mod failures;
mod files;
mod flow;
mod following;
mod harness;
mod refusals;
mod resuming;
mod sandbox;
mod steering;
mod timers;
mod topologies;
mod watermarks;
mod windows;
mod wordcount;
