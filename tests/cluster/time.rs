//! Event time across workers.

use crate::events::{self, assert_all_as_reference, write_both};
use crate::harness::{ints, wait_until};
use crate::rig::{Rig, pids};
use crate::servers::signal;

#[test]
fn windows_joins_and_timers_give_what_a_batch_does_through_kills_and_rebalances() {
    let rig = Rig::new(&["a", "b"]);
    let spec = |spout| format!("workers: 2\nepoch: 50ms\n{}", events::spec(spout, [2, 2, 2]));
    let goes_on = || {
        let before = rig.project.parts("deep").len();
        wait_until("more windows close", || rig.project.parts("deep").len() > before);
    };
    write_both(&rig.project, 15_000, 8);
    rig.submit(&spec("rate: 300"));
    for (victim, executors) in [(1, 3), (0, 5)] {
        goes_on();
        signal(pids(&rig.until("it has two workers", |status| pids(status).len() == 2))[victim], libc::SIGKILL);
        goes_on();
        let sizes = ["deep", "sessions", "outer", "silence", "totals"].map(|bolt| format!("-e{bolt}={executors}"));
        rig.gale(&[&["rebalance", "test"][..], &sizes.each_ref().map(String::as_str)].concat()).expect(0, &[]);
    }
    goes_on();
    rig.submit(&spec(""));
    rig.until_status("finished");
    assert_all_as_reference(&rig.project);
}

#[test]
fn a_time_that_is_parsed_on_another_worker_closes_windows_while_the_input_goes_on() {
    let rig = Rig::new(&["a", "b"]);
    rig.submit(
        "
workers: 2
epoch: 50ms
spouts: {numbers: {use: guests/numbers, hosts: [a], rate: 20000, with: {to: 1000000000, splits: 3}}}
bolts:
  dated: {use: guests/dated, hosts: [b], parallelism: 2, time: {field: at, idle: 1h}, inputs: {numbers: shuffle}}
  w: {use: window, hosts: [a], with: {size: 1s, late: drop, aggregate: {hits: count}}, inputs: {dated: global}}
  save: {use: file, with: {dir: out}, inputs: {w: global}}",
    );
    wait_until("windows close", || rig.project.parts("out").matches('\n').count() > 20);
    rig.gale(&["kill", "test"]).expect(0, &[]);
    assert!(ints(&rig.project.tuples("out"), "hits").iter().all(|hits| *hits == 1000));
}
