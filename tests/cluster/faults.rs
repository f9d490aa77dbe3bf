//! One thing goes wrong at a time, and the output must be that of an undisturbed run.
//! `tests/run faults --nocapture --test-threads 1` prints how long each recovery takes.

use std::time::Duration;

use crate::feed::{self, Feed};
use crate::harness::wait_until;
use crate::rig::{Rig, pids, supervisors, workers};
use crate::servers::{Server, signal};

/// Past a ZooKeeper session, and nimbus's doubts after that.
const LONG_ENOUGH_TO_BE_MISSED: Duration = Duration::from_secs(7);

fn running(rig: &Rig, keys: usize) -> (Feed, serde_json::Value) {
    let mut feed = Feed::start(&rig.project, keys);
    rig.submit(&feed::spec(2));
    feed.flows();
    (feed, rig.until("it has two workers", |status| status["status"] == "active" && pids(status).len() == 2))
}

#[test]
fn a_killed_worker_comes_back_on_another_port_and_its_peers_find_it() {
    let mut rig = Rig::new(&["a", "b"]);
    let (mut feed, mut status) = running(&rig, 100_000);
    // It needs no nimbus for that.
    rig.kill("nimbus");
    for victim in [1, 0, 1, 0] {
        signal(pids(&status)[victim], libc::SIGKILL);
        println!("worker {victim} killed: a new tuple is published after {:.2?}", feed.flows());
        let before = std::mem::replace(&mut status, rig.until_status("active"));
        assert_ne!(workers(&status)[victim]["address"], workers(&before)[victim]["address"]);
        assert_eq!(pids(&status)[1 - victim], pids(&before)[1 - victim]);
    }
    rig.nimbus("nimbus");
    feed.verify(&rig);
}

#[test]
fn a_lost_host_is_replaced() {
    let mut rig = Rig::new(&["a", "b", "c"]);
    rig.nimbus("standby");
    let (mut feed, mut status) = running(&rig, 100_000);
    for victim in [1, 0] {
        let host = workers(&status)[victim]["supervisor"].as_str().unwrap().to_owned();
        rig.kill_host(&host);
        // The lead's host has the leading nimbus too.
        if victim == 0 {
            rig.kill("nimbus");
        }
        println!("host of worker {victim} lost: a new tuple is published after {:.2?}", feed.flows());
        let before = std::mem::replace(&mut status, rig.until_status("active"));
        assert!(supervisors(&status).len() == 2 && !supervisors(&status).contains(&host.as_str()), "{status}");
        assert_eq!(pids(&status)[0], pids(&before)[1 - victim], "the other worker stays up");
    }
    feed.verify(&rig);
}

#[test]
fn without_any_nimbus_tuples_flow_and_a_new_one_has_every_component() {
    let mut rig = Rig::new(&["a", "b"]);
    rig.nimbus("standby");
    let (mut feed, before) = running(&rig, 100);
    rig.kill("nimbus");
    rig.gale(&["deactivate", "test"]).expect(0, &[]);
    rig.gale(&["activate", "test"]).expect(0, &[]);
    assert!(rig.log("standby").contains("stands by") && rig.log("standby").contains("this nimbus leads"));
    rig.kill("standby");
    std::thread::sleep(LONG_ENOUGH_TO_BE_MISSED);
    feed.flows();
    assert_eq!(pids(&rig.until_status("active")), pids(&before));

    // Neither the new nimbus nor the new host has seen a component, or the spec.
    std::fs::remove_file(rig.project.path("examples")).unwrap();
    std::fs::remove_file(rig.project.path("spec.yaml")).unwrap();
    rig.variables.push(("XDG_CACHE_HOME".to_owned(), rig.project.path("empty").display().to_string()));
    rig.kill_host("b");
    rig.supervisor("c", 1);
    rig.nimbus("new");
    rig.until_on(&["a", "c"]);
    feed.verify(&rig);
}

#[test]
fn workers_outlive_their_supervisor_and_are_adopted_whatever_has_become_of_its_folder() {
    let mut rig = Rig::bare();
    rig.tether = None;
    let mut rig = rig.started(&["a", "b"]);
    let (mut feed, before) = running(&rig, 100);
    rig.kill("a");
    assert_eq!(rig.end("b", libc::SIGTERM), Some(0));
    std::thread::sleep(LONG_ENOUGH_TO_BE_MISSED);
    feed.flows();

    std::fs::remove_dir_all(rig.project.path("a")).unwrap();
    std::fs::remove_dir_all(rig.project.path("b/logs")).unwrap();
    rig.project.write("b/logs", [0xff; 100]);
    for name in ["a", "b"] {
        rig.supervisor(name, 4);
        wait_until("it adopts its worker", || rig.log(name).contains("adopted worker"));
    }
    feed.flows();
    assert_eq!((pids(&rig.until_status("active")), rig.workers_of("").len()), (pids(&before), 2));
    pids(&before).into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
    feed.flows();
    assert!(["a", "b"].iter().all(|name| rig.project.read(&format!("{name}/logs/test.log")).contains("has started")));
    feed.verify(&rig);
}

#[test]
fn while_zookeeper_is_away_tuples_flow_and_commits_wait() {
    let mut zookeeper = Server::lone_zookeeper(None);
    let rig = Rig::init(&zookeeper.address, None).started(&["a", "b"]);
    let mut feed = Feed::start(&rig.project, 100);
    rig.submit(
        &(feed::spec(2) + "  at-once: {use: file, deliver: immediate, with: {dir: now}, inputs: {count: global}}"),
    );
    feed.flows();
    let before = rig.until_on(&["a", "b"]);
    for is_paused in [false, true] {
        if is_paused {
            signal(zookeeper.pid(), libc::SIGSTOP)
        } else {
            zookeeper.kill()
        }
        std::thread::sleep(LONG_ENOUGH_TO_BE_MISSED);
        let probe = feed.add_probe();
        wait_until("a tuple gets through", || rig.project.parts("now").contains(&probe));
        assert!(!feed.new_output().contains(&probe), "it is published with no commit");
        if is_paused {
            signal(zookeeper.pid(), libc::SIGCONT)
        } else {
            zookeeper.start()
        }
        feed.flows();
    }
    std::thread::sleep(LONG_ENOUGH_TO_BE_MISSED);
    assert_eq!(pids(&rig.until_status("active")), pids(&before));
    feed.verify(&rig);
}

#[test]
fn a_frozen_worker_that_is_replaced_and_let_back_commits_and_publishes_nothing() {
    let rig = Rig::new(&["a", "b", "c"]);
    let (mut feed, mut status) = running(&rig, 1000);
    for victim in [0, 1] {
        let host = workers(&status)[victim]["supervisor"].as_str().unwrap().to_owned();
        let frozen = [pids(&status)[victim], rig.pid(&host)];
        frozen.into_iter().for_each(|pid| signal(pid, libc::SIGSTOP));
        feed.flows();
        rig.gale(&["deactivate", "test"]).expect(0, &[]);
        status = rig.status();
        assert!(!pids(&status).contains(&frozen[0]));

        let snapshot = || (rig.status()["epoch"].clone(), rig.project.parts("out"));
        let before = snapshot();
        frozen.into_iter().for_each(|pid| signal(pid, libc::SIGCONT));
        wait_until("it ends by itself", || !rig.workers_of("").contains(&frozen[0]));
        assert!(snapshot() == before && pids(&rig.status()) == pids(&status));
        rig.gale(&["activate", "test"]).expect(0, &[]);
    }
    feed.verify(&rig);
}
