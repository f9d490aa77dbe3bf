//! Submitting, steering and killing, with nothing going wrong but the user's own input.

use serde_json::json;

use crate::feed::{self, Feed};
use crate::harness::{assert_running_counts, count_words, genesis, ints, sorted, wait_until};
use crate::rig::{Rig, pids, supervisors, workers};

const WORD_COUNT: &str = "
workers: 3
params: {input: book.txt}
spouts: {lines: {use: file, with: {path: '${input}'}}}
bolts:
  split: {use: examples/split, parallelism: 2, inputs: {lines: shuffle}}
  count: {use: examples/count, parallelism: 3, tasks: 8, inputs: {split: {fields: [word]}}}
  save: {use: file, parallelism: 2, with: {dir: out, existing: replace}, inputs: {count: {fields: [word]}}}
  top: {use: examples/top, inputs: {count: global}}
  best: {use: file, with: {dir: best, existing: replace}, inputs: {top: global}}";

#[test]
fn a_spec_gives_the_same_result_on_a_cluster_as_with_gale_run() {
    let (rig, totals) = (Rig::new(&["a", "b"]), count_words(&genesis()));
    rig.project.write("texts/genesis.txt", genesis()).spec(WORD_COUNT);
    rig.project.gale(&["run", "spec.yaml", "--set", "input=texts/genesis.txt"]).expect(0, &[]);
    let alone = rig.project.parts("best");
    std::fs::remove_dir_all(rig.project.path("best")).unwrap();

    // A finished topology starts anew.
    for version in 1..=2 {
        let mut submit = rig.command("client", &["submit", "../spec.yaml", "--set", "input=genesis.txt"]);
        crate::harness::Ended::of(submit.current_dir(rig.project.path("texts"))).expect(0, &[]);
        let status = rig.until_status("finished");
        assert_running_counts(&rig.project.tuples("out"), &totals);
        assert_eq!(rig.project.parts("best"), alone);

        let (count, words) = (&status["components"]["count"], totals.values().sum::<i64>());
        let built = rig.project.gale(&["build", "examples/count"]).stdout;
        let sum = std::process::Command::new("sha256sum").arg(built.trim()).output().unwrap().stdout;
        assert_eq!(count["digest"], format!("sha256:{}", String::from_utf8_lossy(&sum[..64])));
        let facts = ["executors", "tasks", "received", "emitted", "failed", "keys"].map(|key| count[key].clone());
        assert_eq!(json!(facts), json!([3, 8, words, words, 0, totals.len()]));
        assert_eq!((&status["version"], status["epoch"].as_u64() > Some(0)), (&json!(version), true));
    }
    assert_eq!(
        rig.gale(&["state", "test", "count", "God", "--json"]).tuples(),
        [json!({"word": "God", "count": totals["God"]})]
    );
    wait_until("its slots are free", || rig.workers_of("").is_empty());
    assert_eq!(rig.gale(&["list", "--json"]).tuples()[0][0]["status"], "finished");
    rig.gale(&["activate", "test"]).expect(2, &["it has finished"]);
    rig.gale(&["kill", "test"]).expect(0, &[]);
    assert_eq!(rig.gale(&["list", "--json"]).tuples(), [json!([])]);
    rig.gale(&["status", "test"]).expect(2, &["there is no topology `test`"]);
}

#[test]
fn every_grouping_holds_across_workers() {
    let rig = Rig::new(&["a", "b"]);
    let probe = |name: &str, input: &str| {
        format!(
            "  {name}: {{use: guests/probe, parallelism: 2, tasks: 4, inputs: {{{input}}}}}\n  \
             save-{name}: {{use: file, with: {{dir: {name}}}, inputs: {{{name}: global}}}}\n"
        )
    };
    let inputs = [
        ("shuffle", "numbers: shuffle"),
        ("keyed", "numbers: {fields: [key]}"),
        ("all", "numbers: all"),
        ("direct", "shuffle.dealt: direct"),
        ("local", "numbers: local-or-shuffle"),
    ];
    let bolts: String = inputs.iter().map(|(name, input)| probe(name, input)).collect();
    rig.submit(&format!(
        "workers: 2\nspouts: {{numbers: {{use: guests/numbers, with: {{to: 4000}}}}}}\nbolts:\n{bolts}"
    ));
    rig.until_status("finished");
    let of_task = |dir: &str, task: i64| {
        let tuples: Vec<_> = rig.project.tuples(dir).into_iter().filter(|tuple| tuple["task"] == task).collect();
        ints(&tuples, "n")
    };
    for task in 0..4 {
        assert!(of_task("shuffle", task).len() == 1000 && of_task("shuffle", task).is_sorted());
        assert!(of_task("all", task).into_iter().eq(0..4000));
        assert!(sorted(of_task("direct", task)).into_iter().eq((task..4000).step_by(4)));
        let keyed = of_task("keyed", task);
        assert!((0..4000).filter(|n| keyed.iter().take(7).any(|own| own % 7 == n % 7)).eq(keyed.iter().copied()));
    }
    let local: Vec<usize> = (0..4).map(|task| of_task("local", task).len()).collect();
    assert!(local == [2000, 0, 2000, 0] || local == [0, 2000, 0, 2000], "{local:?}");
}

#[test]
fn a_topology_pauses_goes_on_and_keeps_its_state_when_killed() {
    let rig = Rig::new(&["a", "b"]);
    let mut feed = Feed::start(&rig.project, 100);
    rig.submit(&feed::spec(2));
    let before = rig.until_on(&["a", "b"]);
    feed.flows();
    let table = rig.gale(&["status", "test"]).expect(0, &[]).stdout;
    assert!(table.starts_with("test: active, version 1, epoch") && table.contains("supervisor"), "{table}");

    assert!(rig.gale(&["deactivate", "test"]).expect(0, &[]).stdout.starts_with("test: inactive"));
    let (paused, published) = (rig.status(), rig.project.tuples("out").len());
    assert_eq!(paused["components"]["count"]["emitted"], published);
    // Nor does a recovery wake it.
    crate::servers::signal(pids(&before)[0], libc::SIGKILL);
    rig.until("it has recovered", |status| status["status"] == "inactive" && pids(status)[0] != pids(&before)[0]);
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(rig.project.tuples("out").len(), published);
    rig.gale(&["activate", "test"]).expect(0, &[]);
    feed.flows();

    rig.gale(&["kill", "test"]).expect(0, &[]);
    wait_until("its workers end", || rig.workers_of("").is_empty());
    rig.submit(&feed::spec(1).replace("tasks: 6", "tasks: 5"));
    assert_eq!(rig.status()["version"], 2);
    feed.verify(&rig);

    rig.gale(&["kill", "test"]).expect(2, &["there is no topology"]);
    rig.gale(&["kill", "test", "--purge"]).expect(0, &[]);
    assert!(rig.project.list(&format!("store/{}/topologies", rig.id())).is_empty());
    rig.gale(&["submit", "spec.yaml"]).expect(2, &["spec.yaml:8:3", "it holds parts already"]);
    assert_eq!(rig.gale(&["list", "--json"]).tuples(), [json!([])]);
}

#[test]
fn a_failed_topology_says_why_and_goes_on_once_it_is_mended() {
    let rig = Rig::new(&["a", "b"]);
    let spec = |mishap: &str| {
        format!(
            "
workers: 2
epoch: 20ms
spouts: {{numbers: {{use: guests/numbers, rate: 2000, with: {{to: 1500}}, hosts: [a]}}}}
bolts:
  probe: {{use: guests/probe, with: {{mishap: {mishap}, every: 1001}}, hosts: [b], inputs: {{positive: shuffle}}}}
  positive: {{use: guests/probe, with: {{mishap: error, every: 9999}}, inputs: {{numbers: shuffle}}}}
  dropped: {{use: discard, inputs: {{positive.errors: shuffle}}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{probe: shuffle}}}}"
        )
    };
    rig.project.spec(&spec("error"));
    rig.gale(&["submit", "spec.yaml"]);
    let failed = rig.until_status("failed");
    assert!(failed["error"].as_str().unwrap().contains("1001 is unlucky\n  tuple: {\"n\":1001"), "{failed}");
    assert!(rig.gale(&["status", "test"]).expect(0, &[]).stdout.contains("error: `probe` failed on a tuple"));

    // A version that cannot open changes nothing, even if it is to start anew and finds out only at the last.
    std::fs::create_dir_all(rig.project.path("other/part-0-000000.jsonl")).unwrap();
    rig.project.spec(&spec("nothing").replace("dir: out", "dir: other, existing: replace"));
    rig.gale(&["submit", "spec.yaml", "--fresh"]).expect(2, &["`save` cannot start"]);

    rig.project.spec(&spec("nothing").replace("every: 1001", "every: 0"));
    rig.gale(&["submit", "spec.yaml"]).expect(2, &["spec.yaml:6:3", "`every` must be 1 or more"]);
    assert_eq!((&rig.status()["status"], &rig.status()["version"]), (&json!("failed"), &json!(1)));
    rig.submit(&spec("nothing"));
    rig.until_status("finished");
    assert!(ints(&rig.project.tuples("out"), "handled").into_iter().eq(1..1500));
}

#[test]
fn with_too_few_slots_it_runs_on_what_there_is_and_takes_more_as_they_appear() {
    let mut rig = Rig::new(&[]);
    rig.supervisor("a", 1);
    let mut feed = Feed::start(&rig.project, 1000);
    assert!(rig.submit(&feed::spec(3)).stdout.contains("note: it runs on 1 of 3 workers"));
    let first = rig.until_on(&["a"]);
    feed.flows();
    rig.supervisor("b", 2);
    let grown = rig.until_on(&["a", "b", "b"]);
    assert_eq!((pids(&grown)[0], &grown["notes"]), (pids(&first)[0], &json!([])));
    assert!(workers(&grown).iter().all(|worker| worker["executors"]["count"] == 1), "{grown}");

    rig.project.write("other.yaml", "name: x\nspouts: {numbers: {use: guests/numbers, with: {to: 1, linger: true}}}");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| rig.gale(&["submit", "other.yaml", "--name", "other"]));
        wait_until("it says that it waits", || {
            rig.status_of("other")["notes"][0] == "it waits for a supervisor with a free slot"
        });
        assert_eq!(rig.status_of("other")["status"], "starting");
        feed.verify(&rig);
        waiting.join().unwrap().expect(0, &[]);
    });
    assert_eq!(supervisors(&rig.status_of("other")).len(), 1);
}

#[test]
fn a_stuck_task_stalls_no_other_topology_and_no_command() {
    let rig = Rig::new(&["a", "b"]);
    let stuck = "
name: stuck
workers: 2
spouts: {numbers: {use: guests/numbers, with: {to: 1000000000}, hosts: [a]}}
bolts: {probe: {use: guests/probe, with: {mishap: sleep}, limits: {call: 1h}, hosts: [b], inputs: {numbers: shuffle}}}";
    rig.project.write("stuck.yaml", stuck);
    rig.gale(&["submit", "stuck.yaml"]).expect(0, &[]);
    let mut feed = Feed::start(&rig.project, 100);
    rig.submit(&feed::spec(2));
    feed.flows();
    let status = rig.status_of("stuck");
    assert!(
        status["status"] == "active" && status["components"]["numbers"]["emitted"].as_u64() < Some(100_000),
        "{status}"
    );
    rig.gale(&["kill", "stuck", "-w", "0.2"]).expect(0, &[]);
    feed.verify(&rig);
}

#[test]
fn two_topologies_cannot_write_to_one_folder() {
    let spec = "epoch: 1h\nspouts: {numbers: {use: guests/numbers, with: {to: 9, linger: true}}}\nbolts: {save: {use: file, with: {dir: out}, inputs: {numbers: shuffle}}}";
    let (rig, mut local) = (Rig::new(&["a"]), Rig::local());
    rig.project.spec(spec);
    let submit = |name| rig.gale(&["submit", "spec.yaml", "--name", name]);
    let mut both = std::thread::scope(|scope| {
        ["one", "two"].map(|name| scope.spawn(move || submit(name))).map(|it| it.join().unwrap())
    });
    both.sort_by_key(|ended| ended.status);
    let [accepted, refused] = both;
    accepted.expect(0, &[]);
    refused.expect(2, &["`save` cannot start: the topology `", "already"]);
    local.launch(spec);
    local.gale(&["run", "spec.yaml", "--state", "other"]).expect(2, &["another run writes to"]);
}

#[test]
fn a_supervisor_that_cannot_start_a_worker_is_passed_over() {
    let mut rig = Rig::new(&["b"]);
    std::fs::copy(rig.project.path("cluster.yaml"), rig.project.path("own.yaml")).unwrap();
    rig.variables.push(("GALE_CLUSTER".to_owned(), "own.yaml".to_owned()));
    rig.supervisor("a", 4);
    rig.variables.clear();
    std::fs::remove_file(rig.project.path("own.yaml")).unwrap();
    let submitted = rig.submit("spouts: {numbers: {use: guests/numbers, with: {to: 1, linger: true}}}");
    assert!(submitted.stdout.contains("`a` could not start a worker") && supervisors(&rig.status()) == ["b"]);
    assert!(rig.project.read("a/logs/test.log").contains("cannot use the cluster file"));
}

#[test]
fn a_wrong_command_is_told_what_is_missing() {
    let mut rig = Rig::bare();
    rig.project.spec("spouts: {lines: {use: stdin}}").gale(&["submit", "spec.yaml"]).expect(2, &["--cluster FILE"]);
    rig.gale(&["submit", "spec.yaml"]).expect(2, &["spec.yaml:2:23", "`stdin` is for `gale run`"]);
    rig.gale(&["list"]).expect(1, &["knows no cluster", "gale nimbus"]);
    rig.gale(&["status", "../x"]).expect(2, &["a name has"]);
    let init = |zookeeper, store| {
        rig.gale(&["cluster", "init", "--zookeeper", zookeeper, "--store", store, "--out", "cluster.yaml"])
    };
    init("a:2181,b:x", "s3://bucket").expect(2, &["`b:x` is no ZooKeeper server"]);
    init("a", "/mnt/gale").expect(2, &["expected file:///ABSOLUTE/PATH"]);
    init("a", "file://relative/path").expect(2, &["expected file:///ABSOLUTE/PATH"]);
    init("a", "s3://bucket/gale").expect(2, &["exists already"]);

    rig.supervisor("a", 1);
    rig.gale(&["supervisor", "--name", "a", "--dir", "second"]).expect(2, &["a supervisor `a` is running already"]);
    rig.nimbus("nimbus");
    rig.project.spec("spouts: {numbers: {use: guests/numbers, with: {to: 1}, hosts: [aa]}}");
    rig.gale(&["submit", "spec.yaml"])
        .expect(2, &["spec.yaml:2:10", "no supervisor `aa` is running; did you mean `a`?"]);
    rig.project.spec("spouts: {lines: {use: file, with: {path: missing.txt}}}");
    rig.gale(&["submit", "spec.yaml"]).expect(2, &["spec.yaml:2:42", "on `a`: cannot read", "missing.txt"]);
}
