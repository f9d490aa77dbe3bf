//! `gale cluster up`.

use crate::feed::{self, Feed};
use crate::harness::{Ended, Project, assert_running_counts, wait_until};
use crate::rig::processes;

#[test]
fn cluster_up_leaves_nothing_running_and_goes_on_where_it_was() {
    let project = Project::with_spec(&feed::spec(3));
    let (mut feed, dir) =
        (Feed::start(&project, 100), project.path("my cluster").canonicalize().unwrap_or(project.path("my cluster")));
    let file = dir.join("cluster.yaml").display().to_string();
    let gale = |arguments: &[&str]| project.beside(&[arguments, &["--cluster", &file]].concat());
    let running = || {
        let is_there = |pid: &u32| std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|folder| folder == dir);
        processes(|words| words.len() > 1).into_iter().filter(is_there).count()
            + processes(|words| words.contains(&"worker") && words.contains(&file.as_str())).len()
    };
    for (round, signal) in [libc::SIGINT, libc::SIGKILL, libc::SIGTERM].into_iter().enumerate() {
        let up = project.spawn(&mut project.command(&["cluster", "up", "--supervisors", "3", "--dir", "my cluster"]));
        wait_until("it is up", || project.read("stdout") == format!("export GALE_CLUSTER='{file}'\n"));
        if round == 0 {
            project.beside(&["cluster", "up", "--dir", "my cluster"]).expect(2, &["another `gale cluster up`"]);
            gale(&["submit", "spec.yaml"]).expect(0, &[]);
            assert_eq!(crate::rig::supervisors(&gale(&["status", "test", "--json"]).tuples()[0]), ["a", "b", "c"]);
        }
        feed.flows();
        assert!(running() >= 8);
        if round == 2 {
            let totals = feed.drain();
            gale(&["kill", "test"]).expect(0, &[]);
            assert_running_counts(&project.tuples("out"), &totals);
        }
        up.signal(signal);
        if up.wait().status.is_some_and(|status| status == 0) {
            assert_eq!(running(), 0);
        } else {
            assert_eq!(signal, libc::SIGKILL);
            wait_until("all has ended", || running() == 0);
        }
    }
}

#[test]
fn cluster_up_says_how_to_install_zookeeper() {
    let project = Project::new();
    let mut up = project.program(env!("CARGO_BIN_EXE_gale"));
    Ended::of(up.args(["cluster", "up"]).env("ZOOKEEPER_HOME", "nowhere"))
        .expect(1, &["nowhere", "apt-get install zookeeper"]);
}
