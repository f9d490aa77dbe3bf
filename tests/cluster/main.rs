//! The binary as a cluster, on real ZooKeeper and S3 servers that the tests start.

mod chaos;
#[path = "../e2e/events.rs"]
mod events;
mod faults;
mod feed;
mod formats;
#[expect(dead_code, reason = "it is shared with the tests of `gale run`")]
#[path = "../e2e/harness.rs"]
mod harness;
mod hosts;
mod lifecycle;
mod live;
mod moving;
mod net;
mod rig;
mod safety;
mod servers;
mod stores;
mod time;
mod up;
