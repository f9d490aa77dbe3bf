//! A shared folder, one that only seems shared, and S3.

use crate::feed::{self, Feed};
use crate::hosts::set_apart;
use crate::rig::{Rig, pids};
use crate::servers::{Server, signal};

#[test]
fn a_folder_that_is_not_really_shared_is_found_out_before_anything_is_written() {
    let mut rig = Rig::new(&["a"]);
    let own = set_apart(&mut rig, "b", "store");
    let not_shared = "is not the one that the rest of the cluster has";
    rig.gale_on("b", &["supervisor", "--name", "b", "--dir", "b"]).expect(1, &[not_shared]);
    rig.gale_on("b", &["nimbus"]).expect(1, &[not_shared]);
    assert!(rig.project.list(&own).is_empty());

    // A copy has all that the store had.
    assert!(rig.project.program("cp").args(["-r", "store/.", &own]).status().unwrap().success());
    rig.supervisor("b", 4);
    rig.project.write("in.txt", "a").spec(&feed::spec(2));
    rig.gale(&["submit", "spec.yaml"]).expect(1, &["on `b`", not_shared]);
    assert!(!rig.project.path("out").exists() && rig.workers_of("").is_empty());
}

#[test]
fn while_the_folder_is_away_nothing_is_committed_and_it_is_not_made_anew() {
    let rig = Rig::new(&["a", "b"]);
    let mut feed = Feed::start(&rig.project, 50_000);
    rig.submit(&feed::spec(2));
    feed.flows();
    std::fs::rename(rig.project.path("store"), rig.project.path("away")).unwrap();
    rig.until("it says so", |status| {
        status["status"] == "recovering" && status["notes"][0].to_string().contains("is away")
    });
    // A write that was under way at that very moment may have made a part of it.
    let _ = std::fs::remove_dir_all(rig.project.path("store"));
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(!rig.project.path("store").exists());
    std::fs::rename(rig.project.path("away"), rig.project.path("store")).unwrap();
    feed.verify(&rig);
}

#[test]
fn a_topology_recovers_from_s3_waits_while_that_is_away_and_is_purged_from_it() {
    let mut s3 = Server::s3();
    let mut rig = Rig::init(Server::shared_zookeeper(), Some("s3://gale/under/here"));
    let variable = |name: &str, value: &str| (format!("AWS_{name}"), value.to_owned());
    rig.variables = vec![variable("ENDPOINT_URL", &format!("http://{}", s3.address)), variable("ACCESS_KEY_ID", "key")];
    rig.variables.push(variable("SECRET_ACCESS_KEY", "wrong"));
    rig.gale(&["nimbus"]).expect(1, &["cannot write `s3://gale/under/here/", "SignatureDoesNotMatch"]);
    rig.variables.push(variable("SECRET_ACCESS_KEY", "secret"));
    rig.variables.push(("XDG_CACHE_HOME".to_owned(), rig.project.path("empty").display().to_string()));
    let mut rig = rig.started(&["a", "b"]);
    rig.variables.pop();

    let mut feed = Feed::start(&rig.project, 100_000);
    rig.submit(&feed::spec(2));
    feed.flows();
    for victim in [0, 1] {
        signal(pids(&rig.until_on(&["a", "b"]))[victim], libc::SIGKILL);
        feed.flows();
    }
    s3.kill();
    rig.until("it says so", |status| {
        status["status"] == "recovering" && status["notes"].to_string().contains("s3://gale/")
    });
    s3.start();
    feed.flows();
    assert_eq!(rig.gale(&["state", "test", "count", "probe1", "--json"]).tuples()[0]["count"], 1);
    feed.verify(&rig);

    let objects = |part: &str| s3.s3_request("GET", "gale?list-type=2").unwrap().matches(part).count();
    assert!((1..40).contains(&objects("/topologies/test/checkpoints/")), "what is superseded is deleted");
    rig.gale(&["save", "test", "s3://gale/saved"]).expect(0, &[]);
    rig.gale(&["kill", "test", "--purge"]).expect(0, &[]);
    let left = s3.s3_request("GET", "gale?list-type=2&prefix=under").unwrap();
    assert!([".gale<", ".wasm<", ".json<"].iter().all(|ending| !left.contains(ending)), "{left}");
    rig.gale(&["submit", "--from", "s3://gale/saved"]).expect(0, &[]);
    assert_eq!(rig.gale(&["state", "test", "count", "probe1", "--json"]).tuples()[0]["count"], 1);
    assert_eq!(objects(&format!("<Key>under/here/{}/mark-", rig.id())), 1);
}

#[test]
fn s3_with_no_credentials_is_refused_at_once() {
    let rig = Rig::init(Server::shared_zookeeper(), Some("s3://gale"));
    let mut nimbus = rig.command("nimbus", &["nimbus"]);
    nimbus.env_clear().env("GALE_CLUSTER", "cluster.yaml").env("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
    crate::harness::Ended::of(&mut nimbus).expect(2, &["set AWS_ACCESS_KEY_ID"]);
}
