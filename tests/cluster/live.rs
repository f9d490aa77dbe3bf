//! Changes while tuples flow. Each test is made on a `gale run` and on a cluster.
//! `GALE_CHANGES=150 tests/run under_full_load` is the long version of the last.

use std::time::Duration;

use serde_json::{Value, json};

use crate::feed::{self, Feed};
use crate::harness::{Ended, assert_running_counts, count_words, ints, root, wait_until};
use crate::rig::{Rig, pids};
use crate::servers::signal;

macro_rules! on_both {
    ($($test:ident),*) => {
        mod in_one_process {
            $(#[test] fn $test() { super::$test(super::Rig::local()) })*
        }
        mod on_a_cluster {
            $(#[test] fn $test() { super::$test(super::Rig::new(&["a", "b"])) })*
        }
    };
}

on_both!(
    a_swap_keeps_state_and_processes_and_can_be_rolled_back,
    a_version_that_does_not_fit_is_refused_before_anything_changes,
    a_version_that_fails_its_probation_is_rolled_back_and_publishes_nothing,
    code_that_fails_at_once_is_rolled_back_to_its_very_barrier,
    a_probation_that_is_cut_short_commits_nothing,
    a_committed_bolt_is_tried_on_the_tuples_of_its_probation,
    a_spout_is_swapped_where_it_stands,
    a_rebalance_moves_keys_up_and_down,
    submit_prints_the_difference_and_applies_it,
    a_stuck_sink_is_mended_without_waiting_for_it,
    changes_sent_at_once_are_applied_in_turn,
    counts_stay_continuous_through_changes_and_kills_under_full_load
);

fn running(rig: &mut Rig, more: &str) -> Feed {
    let mut feed = Feed::start(&rig.project, 1000);
    rig.launch(&(feed::spec(2) + more));
    feed.flows();
    feed
}

fn swap(rig: &Rig, component: &str, path: &str, probation: &str) -> Ended {
    rig.gale(&["swap", "test", component, path, "--probation", probation])
}

fn history(rig: &Rig) -> Vec<String> {
    let entries = rig.gale(&["history", "test", "--json"]).tuples().remove(0);
    let text = |entry: &Value, key: &str| entry[key].as_str().unwrap().to_owned();
    entries
        .as_array()
        .unwrap()
        .iter()
        .skip(1)
        .map(|entry| text(entry, "command") + " " + &text(entry, "result"))
        .collect()
}

fn state(rig: &Rig, component: &str, key: &str) -> Value {
    rig.gale(&["state", "test", component, key, "--json"]).tuples().pop().unwrap_or_default()
}

fn a_swap_keeps_state_and_processes_and_can_be_rolled_back(mut rig: Rig) {
    let (mut feed, before) = (running(&mut rig, ""), rig.status());
    rig.gale(&["rollback", "test"]).expect(2, &["no earlier version"]);
    assert!(!swap(&rig, "count", "guests/recount", "300ms").expect(0, &[]).stderr.contains("saw no tuples"));
    let after = rig.status();
    assert!(pids(&after) == pids(&before) && after["version"] == 2);
    assert_ne!(after["components"]["count"]["digest"], before["components"]["count"]["digest"]);
    rig.project.append("in.txt", "probe1\n");
    feed.flows();
    wait_until("it is counted", || state(&rig, "count", "probe1") == json!({"word": "probe1", "own": 1, "count": 2}));

    // What a swap leaves in the store is read back after a crash.
    if !rig.is_local() {
        signal(pids(&after)[0], libc::SIGKILL);
        feed.flows();
    }
    rig.gale(&["rebalance", "test", "-e", "count=7"]).expect(0, &[]);
    swap(&rig, "count", "examples/count", "0s").expect(2, &["its saved field `own` is gone", "--drop-state count.own"]);
    assert!(rig.gale(&["rollback", "test"]).expect(0, &[]).stdout.starts_with("~ count.use: sha256:"));
    let count = &rig.status()["components"]["count"];
    assert_eq!((&count["digest"], &count["executors"]), (&before["components"]["count"]["digest"], &json!(7)));
    assert_eq!(state(&rig, "count", "probe1"), json!({"word": "probe1", "count": 2}));

    rig.gale(&["deactivate", "test"]).expect(0, &[]);
    swap(&rig, "count", "guests/recount", "50ms").expect(0, &["its probation saw no tuples"]);
    assert_eq!(state(&rig, "count", "probe1")["own"], Value::Null, "a field that was dropped stays so");
    rig.gale(&["activate", "test"]).expect(0, &[]);
    assert_eq!(
        history(&rig),
        ["swap earlier", "rebalance earlier", "swap refused", "rollback earlier", "swap current"]
    );
    feed.verify(&rig);
}

fn a_version_that_does_not_fit_is_refused_before_anything_changes(mut rig: Rig) {
    let feed = running(&mut rig, "  now: {use: file, deliver: immediate, with: {dir: now}, inputs: {count: global}}");
    swap(&rig, "count", "examples/split", "1s")
        .expect(2, &["spec.yaml:7:", "`count` reads `line`, but `split` has no field `line`"]);
    swap(&rig, "count", "guests/words", "1s").expect(2, &["it is a spout, and this is under `bolts`"]);
    swap(&rig, "count", "spec.yaml", "1s").expect(2, &["it is not WebAssembly"]);
    swap(&rig, "count", "nowhere.wasm", "1s").expect(2, &["cannot use `nowhere.wasm`"]);
    swap(&rig, "cuont", "guests/recount", "1s").expect(2, &["did you mean `count`?"]);
    swap(&rig, "save", "guests/recount", "1s").expect(2, &["`save` is a built-in"]);
    rig.gale(&["rebalance", "test", "-e", "count=721"]).expect(2, &["from 1 to 720"]);
    assert_eq!(rig.status()["version"], 1);
    feed.verify(&rig);
    assert_running_counts(&rig.project.tuples("now"), &count_words(&rig.project.read("in.txt")));
}

fn a_version_that_fails_its_probation_is_rolled_back_and_publishes_nothing(mut rig: Rig) {
    let mut feed = running(&mut rig, "");
    let before = rig.status()["components"]["count"]["digest"].clone();
    let swap_with = |rig: &Rig, words: &str| {
        std::thread::scope(|scope| {
            let swapping = scope.spawn(|| swap(rig, "count", "guests/recount", "1500ms"));
            while !swapping.is_finished() {
                rig.project.append("in.txt", words);
                std::thread::sleep(Duration::from_millis(20));
            }
            swapping.join().unwrap()
        })
    };
    swap_with(&rig, "skew poison\n").expect(1, &["was rolled back", "it cannot count that", r#"{"word":"poison"}"#]);
    feed.flows();

    rig.submit(&(feed::spec(2) + "  rejects: {use: file, with: {dir: rejects}, inputs: {count.errors: global}}"));
    swap_with(&rig, &"skew poison\n".repeat(20))
        .expect(1, &["was rolled back", "`count` failed", "where the old version failed 0%"]);
    feed.flows();
    assert!(rig.project.parts("rejects").is_empty() && rig.status()["components"]["count"]["digest"] == before);
    assert_eq!(history(&rig), ["swap refused", "submit current", "swap refused"]);
    feed.verify(&rig);

    rig.gale(&["kill", "test", "--purge"]).expect(0, &[]);
    rig.launch("spouts: {words: {use: guests/words, rate: 100, with: {keys: 1}}}\nbolts: {count: {use: examples/count, with: {step: 2}, inputs: {words: {fields: [word]}}}}");
    swap(&rig, "count", "guests/recount", "1s")
        .expect(1, &["was rolled back", "`count` cannot start: it steps only by 1"]);
    rig.until_status("active");
}

fn code_that_fails_at_once_is_rolled_back_to_its_very_barrier(mut rig: Rig) {
    let spec = "
workers: 2
epoch: 1h
spouts: {numbers: {use: guests/numbers, rate: 5000, with: {to: 1000000000}}}
bolts:
  probe: {use: guests/probe, parallelism: 2, with: {mishap: nothing}, inputs: {numbers: shuffle}}
  save: {use: file, with: {dir: out}, inputs: {probe: global}}";
    rig.launch(spec);
    let before = rig.until("tuples flow", |status| status["components"]["probe"]["received"].as_u64() > Some(500));
    rig.project.spec(&spec.replace("nothing", "error"));
    rig.gale(&["submit", "spec.yaml"]).expect(1, &["was rolled back", "is unlucky"]);
    let committed = rig.gale(&["state", "test", "numbers", "--json"]).tuples();
    assert!(committed[0]["count"].as_u64() >= before["components"]["probe"]["received"].as_u64());
}

fn a_probation_that_is_cut_short_commits_nothing(mut rig: Rig) {
    let mut feed = running(&mut rig, "");
    for (number, command) in [(2, "rollback"), (3, "kill")] {
        std::thread::scope(|scope| {
            let swapping = scope.spawn(|| swap(&rig, "count", "guests/recount", "1h"));
            let note = format!("version {number} is on probation, which `gale rollback` ends");
            rig.until("it is on probation", |status| status["notes"][0] == note);
            std::thread::sleep(Duration::from_millis(500));
            rig.project.append("in.txt", "skew\n");
            std::thread::sleep(Duration::from_millis(300));
            assert_eq!(history(&rig).last().unwrap(), "swap pending");
            rig.gale(&[command, "test"]).expect(0, &[]);
            swapping.join().unwrap().expect(1, &["its probation"]);
        });
    }
    rig.launch(&feed::spec(2));
    feed.flows();
    feed.verify(&rig);
}

fn a_committed_bolt_is_tried_on_the_tuples_of_its_probation(mut rig: Rig) {
    let mut feed = Feed::start(&rig.project, 10);
    rig.launch(&feed::spec(2).replace("tasks: 6,", "tasks: 6, deliver: committed,"));
    feed.flows();
    std::thread::scope(|scope| {
        let swapping = scope.spawn(|| swap(&rig, "count", "guests/recount", "3s"));
        rig.until("it is on probation", |status| status["version"] == 2);
        std::thread::sleep(Duration::from_millis(700));
        rig.project.append("in.txt", "skew poison\n");
        swapping.join().unwrap().expect(1, &["was rolled back", "it cannot count that"]);
    });
    feed.verify(&rig);
}

fn a_spout_is_swapped_where_it_stands(mut rig: Rig) {
    let spec = "
workers: 2
spouts: {numbers: {use: guests/numbers, parallelism: 2, rate: 2000, with: {to: 1000000, splits: 3}}}
bolts: {save: {use: file, with: {dir: out}, inputs: {numbers: global}}, now: {use: file, deliver: immediate, with: {dir: now}, inputs: {numbers: global}}}";
    rig.launch(spec);
    // The same code, with a section of its own that means nothing.
    let built = std::fs::read(rig.gale(&["build", "guests/numbers"]).stdout.trim()).unwrap();
    rig.project.write("other.wasm", [&built[..], b"\0\x02\x01x"].concat());
    for path in ["other.wasm", "guests/numbers", "other.wasm"] {
        swap(&rig, "numbers", path, "100ms").expect(0, &[]);
    }
    let to = rig.status()["components"]["numbers"]["emitted"].as_i64().unwrap() + 4000;
    rig.project.spec(&spec.replace("1000000", &to.to_string()));
    rig.gale(&["submit", "spec.yaml", "--probation", "0s"]).expect(0, &[]);
    wait_until("it finishes", || rig.project.parts("out").lines().count() as i64 >= to);
    for dir in ["out", "now"] {
        assert!(crate::harness::sorted(ints(&rig.project.tuples(dir), "n")).into_iter().eq(0..to));
    }
}

fn a_rebalance_moves_keys_up_and_down(mut rig: Rig) {
    let more = "  now: {use: file, deliver: immediate, with: {dir: now}, inputs: {count: global}}
  top: {use: examples/top, inputs: {count: global}}";
    let mut feed = running(&mut rig, more);
    for (arguments, executors, tasks) in
        [("-e count=1", 1, 6), ("-e count=11 -e save=1 -e split=2", 11, 11), ("-e count=2 -e lines=2", 2, 11)]
    {
        rig.gale(&format!("rebalance test {arguments}").split(' ').collect::<Vec<_>>()).expect(0, &[]);
        let count = &rig.status()["components"]["count"];
        assert_eq!((&count["executors"], &count["tasks"]), (&json!(executors), &json!(tasks)));
        feed.flows();
    }
    rig.gale(&["rebalance", "test", "-e", "top=2"]).expect(2, &["it has task state", "--drop-state top"]);
    for workers in ["4", "1", "3"] {
        match rig.gale(&["rebalance", "test", "-n", workers]) {
            refused if rig.is_local() && workers != "1" => _ = refused.expect(2, &["a `gale run` has one worker"]),
            done => assert_eq!((done.status, pids(&rig.status()).len().to_string()), (Some(0), workers.to_owned())),
        }
        feed.flows();
    }
    feed.verify(&rig);
    // No tuple was replayed, so not even an immediate sink has one twice.
    assert_running_counts(&rig.project.tuples("now"), &count_words(&rig.project.read("in.txt")));
}

fn submit_prints_the_difference_and_applies_it(mut rig: Rig) {
    let mut feed = running(&mut rig, "");
    let submit = |more: &str, options: &[&str]| {
        rig.project.spec(&(feed::spec(2).replace("100ms", "50ms") + more));
        rig.gale(&[&["submit", "spec.yaml", "--probation", "100ms"], options].concat())
    };
    let (sink, again) = (
        "  copy: {use: file, with: {dir: copy}, inputs: {again: global}}\n",
        "  again: {use: examples/count, with: {step: 5}, inputs: {split: {fields: [word]}}}\n",
    );
    let lines = "~ epoch: 100ms -> 50ms\n+ bolt again\n+ bolt copy\n";
    assert_eq!(submit(&[sink, again].concat(), &["--dry-run"]).expect(0, &[]).stdout, lines);
    assert!(rig.status()["version"] == 1 && !rig.project.path("copy").exists());
    assert!(submit(&[sink, again].concat(), &[]).expect(0, &[]).stdout.starts_with(lines));
    assert!(
        submit(&[sink, again].concat(), &[])
            .expect(0, &[])
            .stdout
            .starts_with("no difference\ntest: active, version 2")
    );
    feed.flows();
    wait_until("the new bolt counts", || state(&rig, "again", "probe2")["count"] == 5);

    let changed = submit(&[sink, &again.replace('5', "7")].concat(), &[]).expect(0, &[]);
    assert!(changed.stdout.starts_with("~ again.with.step: 5 -> 7\n"));
    rig.project.append("in.txt", "probe2\n");
    wait_until("the new setting holds", || state(&rig, "again", "probe2")["count"] == 12);

    submit("", &["--dry-run"]).expect(0, &["this needs `--drop-state again`"]);
    submit("", &[]).expect(2, &["state of `again`", "--drop-state again"]);
    feed.flows();
    assert!(submit("", &["--drop-state", "again"]).expect(0, &[]).stdout.starts_with("- bolt again\n- bolt copy\n"));
    assert!(rig.project.parts("copy").contains(r#"{"word":"probe3","count":7}"#));
    // The parts in the folder are its own.
    rig.gale(&["rollback", "test"]).expect(0, &[]);
    feed.flows();
    wait_until("it writes there again", || rig.project.parts("copy").contains("probe4"));
    assert!(rig.project.parts("copy").contains("probe3"));
    feed.verify(&rig);
}

fn a_stuck_sink_is_mended_without_waiting_for_it(mut rig: Rig) {
    let spec = |mishap: &str| {
        format!(
            "
workers: 2
epoch: 50ms
spouts: {{numbers: {{use: guests/numbers, with: {{to: 3000, linger: true}}, rate: 2000}}}}
bolts:
  sink: {{use: guests/probe, with: {{mishap: {mishap}, every: 1000, times: 255}}, limits: {{call: 1h}}, inputs: {{later: shuffle}}}}
  later: {{use: guests/probe, with: {{mishap: error, every: 9999}}, inputs: {{numbers: shuffle}}}}
  first: {{use: discard, inputs: {{later.errors: shuffle}}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{sink: shuffle}}}}"
        )
    };
    rig.launch(&spec("vanish"));
    rig.until("it is stuck", |status| status["components"]["sink"]["unavailable"] == "the service is away");
    rig.submit(&spec("nothing"));
    wait_until("all is published", || rig.project.parts("out").lines().count() >= 2999);
    assert!(ints(&rig.project.tuples("out"), "n").into_iter().eq(1..3000));
}

fn changes_sent_at_once_are_applied_in_turn(mut rig: Rig) {
    let feed = running(&mut rig, "");
    let commands: [&[&str]; 4] = [
        &["swap", "test", "count", "guests/recount", "--probation", "200ms"],
        &["rebalance", "test", "-e", "split=5"],
        &["rebalance", "test", "-e", "count=4"],
        &["rebalance", "test", "-e", "save=2"],
    ];
    let before = rig.status()["components"]["count"]["digest"].clone();
    std::thread::scope(|scope| {
        commands.iter().for_each(|command| _ = scope.spawn(|| rig.gale(command).expect(0, &[])))
    });
    let status = rig.status();
    assert_eq!(
        json!(["split", "count", "save"].map(|name| &status["components"][name]["executors"])),
        json!([5, 4, 2])
    );
    assert!(status["version"] == 5 && status["components"]["count"]["digest"] != before);
    feed.verify(&rig);
}

fn counts_stay_continuous_through_changes_and_kills_under_full_load(mut rig: Rig) {
    const KEYS: i64 = 50_000;
    let spec = format!(
        "
workers: 2
spouts: {{words: {{use: guests/words, with: {{keys: {KEYS}}}}}}}
bolts:
  count: {{use: guests/recount, parallelism: 2, inputs: {{words: {{fields: [word]}}}}}}
  audit: {{use: guests/audit, parallelism: 2, inputs: {{count: {{fields: [word]}}}}}}"
    );
    rig.launch(&spec);
    let (mut random, mut kills) = (fastrand::Rng::with_seed(1), 0);
    let changes: usize = std::env::var("GALE_CHANGES").map_or(18, |changes| changes.parse().unwrap());
    for number in 0..changes {
        let command = match number % 3 {
            0 if rig.is_local() => format!("rebalance test -e count={} -e audit={}", random.u8(1..9), random.u8(1..5)),
            0 => format!("rebalance test -n {} -e count={}", random.u8(1..4), random.u8(1..9)),
            1 => "swap test count examples/count --drop-state count.own --probation 100ms".to_owned(),
            _ => "swap test count guests/recount --probation 100ms".to_owned(),
        };
        let victim = (number % 5 == 4).then(|| random.choice(pids(&rig.status())).unwrap());
        let changed = std::thread::scope(|scope| {
            let changing = scope.spawn(|| rig.gale(&command.split(' ').collect::<Vec<_>>()));
            if let Some(victim) = victim {
                std::thread::sleep(Duration::from_millis(random.u64(20..250)));
                kills += usize::from(!changing.is_finished());
                signal(victim, libc::SIGKILL);
            }
            changing.join().unwrap()
        });
        if victim.is_some() && rig.is_local() {
            rig.launch(&spec);
        } else {
            changed.expect(0, &[]);
            rig.until_status("active");
        }
    }
    assert!(kills > 0, "no kill came in the middle of a change");
    rig.gale(&["kill", "test"]).expect(0, &[]);
    let all = |component| rig.gale(&["state", "test", component, "--json"]).tuples();
    let sent = all("words")[0]["count"].as_i64().unwrap();
    for rows in [all("count"), all("audit")] {
        let is_right = |row: &Value| {
            let key: i64 = row["word"].as_str().unwrap().parse().unwrap();
            row["count"] == (sent - key + KEYS - 1) / KEYS && row.get("breaks").is_none_or(|breaks| breaks == 0)
        };
        assert!(rows.len() as i64 == KEYS && rows.iter().all(is_right));
    }
    println!("{changes} changes, {kills} of them with a kill in the middle, over {sent} tuples");
}

#[test]
fn standard_input_loses_nothing_to_a_change_that_is_rolled_back() {
    let rig = Rig::local();
    rig.project.spec(&feed::spec(1).replace("use: file, with: {path: in.txt, follow: true}", "use: stdin"));
    let mut running = rig.project.spawn(rig.project.command(&["run", "spec.yaml"]).stdin(std::process::Stdio::piped()));
    let (mut input, mut text) = (running.child.0.stdin.take().unwrap(), String::new());
    rig.until_status("active");
    for (command, status) in [("swap test count guests/recount", 1), ("rebalance test -e count=8", 0)] {
        std::thread::scope(|scope| {
            let changing = scope.spawn(|| rig.gale(&command.split(' ').collect::<Vec<_>>()).expect(status, &[]));
            while !changing.is_finished() {
                let line = format!("skew w{} poison\n", text.len() % 7);
                std::io::Write::write_all(&mut input, line.as_bytes()).unwrap();
                text += &line;
                std::thread::sleep(Duration::from_millis(1));
            }
        });
    }
    drop(input);
    running.wait().expect(0, &["finished"]);
    assert_running_counts(&rig.project.tuples("out"), &count_words(&text));
}

#[test]
fn watch_builds_and_swaps_what_is_saved_and_survives_what_is_broken() {
    let mut rig = Rig::local();
    rig.variables.push(("CARGO_TARGET_DIR".to_owned(), root().join("target").display().to_string()));
    let example = |file: &str| std::fs::read_to_string(root().join("examples/rust/count").join(file)).unwrap();
    let manifest = example("Cargo.toml").replace("../../..", root().to_str().unwrap()).replace("count", "watched");
    rig.project
        .write("mine/Cargo.toml", manifest)
        .write("mine/Cargo.lock", std::fs::read(root().join("Cargo.lock")).unwrap());
    let spec = feed::spec(1).replace("examples/count", "./mine");
    rig.project.write("mine/src/lib.rs", example("src/lib.rs")).write("in.txt", "").spec(&spec);
    rig.spawn("run", &["run", "spec.yaml", "--watch"]);
    let counts = |wanted: &[i64]| {
        rig.project.append("in.txt", "word\n");
        wait_until(&format!("the counts are {wanted:?}"), || {
            crate::harness::sorted(ints(&rig.project.tuples("out"), "count")) == wanted
        });
    };
    let says = |text: &str, times: usize| wait_until(text, || rig.log("run").matches(text).count() == times);
    counts(&[1]);

    rig.project.write("mine/src/lib.rs", example("src/lib.rs").replace("with.step", "10 * with.step"));
    says("version 2 runs", 1);
    counts(&[1, 11]);
    rig.project.write("mine/src/lib.rs", "fn broken(");
    says("the old version goes on", 1);
    rig.project.spec("bolts: [");
    says("the old version goes on", 2);
    counts(&[1, 11, 21]);
    rig.project
        .write("mine/src/lib.rs", example("src/lib.rs"))
        .spec(&spec.replace("./mine,", "./mine, with: {step: 100},"));
    says("version 3 runs", 1);
    counts(&[1, 11, 21, 121]);
}
