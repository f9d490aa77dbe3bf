//! Work that moves: to a new supervisor, off a drained one, and through a save to another cluster.

use serde_json::json;

use crate::feed::{self, Feed};
use crate::harness::{assert_running_counts, count_words, wait_until};
use crate::rig::{Rig, pids, supervisors};

const AT_ONCE: &str = "  now: {use: file, deliver: immediate, with: {dir: now}, inputs: {count: global}}";

#[test]
fn work_moves_to_a_new_supervisor_and_off_a_drained_one_with_nothing_replayed() {
    let mut rig = Rig::new(&["a"]);
    let mut feed = Feed::start(&rig.project, 1000);
    rig.submit(&(feed::spec(2) + AT_ONCE));
    rig.gale(&["drain", "a"]).expect(1, &["`test` cannot leave `a`"]);
    rig.gale(&["drain", "aa"]).expect(2, &["did you mean `a`?"]);
    rig.supervisor("b", 4);
    rig.gale(&["rebalance", "test"]).expect(0, &[]);
    assert_eq!(supervisors(&rig.status()), ["a", "b"]);

    // It has the lead.
    rig.gale(&["drain", "a"]).expect(0, &[]);
    assert_eq!((supervisors(&rig.status()), &rig.status()["status"]), (vec!["b", "b"], &json!("active")));
    wait_until("its workers have ended", || rig.workers_of("a").is_empty());
    rig.gale(&["rebalance", "test", "-n", "3"]).expect(0, &[]);
    assert_eq!(supervisors(&rig.status()), ["b", "b", "b"]);
    rig.end("a", libc::SIGTERM);
    rig.supervisor("a", 4);
    feed.flows();
    rig.gale(&["drain", "b"]).expect(0, &[]);
    assert_eq!(supervisors(&rig.status()), ["a", "a", "a"]);
    rig.gale(&["drain", "b", "--undo"]).expect(0, &[]);
    rig.gale(&["rebalance", "test"]).expect(0, &[]);
    assert_eq!(supervisors(&rig.status()), ["a", "a", "b"]);
    feed.verify(&rig);
    assert_running_counts(&rig.project.tuples("now"), &count_words(&rig.project.read("in.txt")));
}

#[test]
fn a_version_with_no_place_to_run_is_refused_and_one_that_fails_is_undone_with_no_nimbus() {
    let mut rig = Rig::new(&["a"]);
    rig.supervisor("full", 1);
    rig.project.write(
        "other.yaml",
        "name: other\nspouts: {numbers: {use: guests/numbers, with: {to: 1, linger: true}, hosts: [full]}}",
    );
    rig.gale(&["submit", "other.yaml"]).expect(0, &[]);
    let mut feed = Feed::start(&rig.project, 100);
    rig.submit(&feed::spec(2));
    let before = rig.status();
    rig.project.spec(&feed::spec(2).replace("tasks: 6,", "tasks: 6, hosts: [full],"));
    rig.gale(&["submit", "spec.yaml"]).expect(1, &["`count` waits for a free slot on `full`"]);
    assert_eq!((pids(&rig.status()), &rig.status()["version"]), (pids(&before), &json!(1)));

    rig.spawn("swap", &["swap", "test", "count", "guests/recount", "--probation", "1m"]);
    rig.until("it is on probation", |status| {
        status["components"]["count"]["digest"] != before["components"]["count"]["digest"]
    });
    rig.kill("nimbus");
    rig.project.append("in.txt", "skew poison\n");
    feed.flows();
    wait_until("the command says so", || rig.log("swap").contains("was rolled back"));
    rig.nimbus("nimbus");
    feed.verify(&rig);
}

#[test]
fn a_topology_moves_from_a_laptop_to_a_cluster_and_on_to_another() {
    let (mut laptop, first, second) = (Rig::local(), Rig::new(&["a", "b"]), Rig::new(&["a"]));
    let mut feed = Feed::start(&laptop.project, 10_000);
    laptop.launch(&feed::spec(2));
    laptop.gale(&["swap", "test", "count", "guests/recount", "--probation", "0s"]).expect(0, &[]);
    feed.flows();
    laptop.gale(&["save", "test", "while-running"]).expect(0, &[]);
    laptop.gale(&["save", "test", "while-running"]).expect(2, &["holds a save already"]);
    laptop.gale(&["save", "test", "."]).expect(2, &["holds other things"]);
    laptop.gale(&["kill", "test"]).expect(0, &[]);
    wait_until("its lock is free", || {
        laptop.gale(&["run", "spec.yaml"]).stderr.contains("undoes live changes: ~ count.use")
    });
    let saves = ["one", "two"].map(|name| format!("file://{}", laptop.project.path(name).display()));
    assert!(laptop.gale(&["save", "test", &saves[0]]).expect(0, &[]).stdout.contains("of version 2"));

    // With the spec and the components of the save.
    first.gale(&["submit", "--from", "nowhere"]).expect(2, &["holds no save"]);
    first.gale(&["submit", "--from", &saves[0]]).expect(0, &[]);
    feed.flows();
    first.gale(&["submit", "--from", &saves[0]]).expect(2, &["`test` is running"]);
    first.gale(&["deactivate", "test"]).expect(0, &[]);
    first.gale(&["save", "test", &saves[1]]).expect(0, &[]);
    first.gale(&["kill", "test", "--purge"]).expect(0, &[]);

    // With a spec of its own, another name and other sizes.
    laptop.project.spec(&feed::spec(1).replace("tasks: 6", "tasks: 4"));
    let spec = laptop.project.path("spec.yaml").display().to_string();
    let submit = ["submit", &spec, "--from", &saves[1], "--name", "moved"];
    second.gale(&submit).expect(2, &["--drop-state count.own"]);
    second.gale(&[&submit[..], &["--drop-state", "count.own"]].concat()).expect(0, &[]);
    feed.flows();
    let totals = feed.drain();
    second.gale(&["kill", "moved"]).expect(0, &[]);
    assert_running_counts(&laptop.project.tuples("out"), &totals);
}

#[test]
fn a_backup_of_a_running_topology_takes_it_back_to_that_commit() {
    let rig = Rig::new(&["a", "b"]);
    rig.submit(
        "
workers: 2
epoch: 20ms
spouts: {words: {use: guests/words, rate: 200000, with: {keys: 100000}}}
bolts: {count: {use: examples/count, parallelism: 2, inputs: {words: {fields: [word]}}}}",
    );
    let sent =
        |name: &str| rig.gale(&["state", name, "words", "--json"]).tuples().pop().and_then(|row| row["count"].as_i64());
    wait_until("it has state", || sent("test") > Some(150_000));
    let epoch = rig.gale(&["save", "test", "backup", "--json"]).expect(0, &[]).tuples()[0]["epoch"].as_u64();
    rig.project.spec("spouts: {words: {use: guests/words, rate: 0.001, with: {keys: 100000}}}\nbolts: {count: {use: examples/count, inputs: {words: {fields: [word]}}}}");
    let restored =
        rig.gale(&["submit", "spec.yaml", "--from", "backup", "--name", "copy", "--json"]).expect(0, &[]).tuples();
    assert!(restored[0]["epoch"].as_u64() > epoch);
    rig.gale(&["kill", "copy"]).expect(0, &[]);
    let counts = crate::harness::ints(&rig.gale(&["state", "copy", "count", "--json"]).tuples(), "count");
    assert!(counts.len() == 100_000 && Some(counts.iter().sum()) == sent("copy"));

    let object = rig.project.list("backup/checkpoints").remove(0);
    rig.project.write(&format!("backup/checkpoints/{object}"), "spoilt");
    rig.gale(&["submit", "--from", "backup", "--name", "bad"]).expect(1, &["is damaged", &object]);
}
