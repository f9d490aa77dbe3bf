//! Pace, backpressure, idleness and stopping.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use crate::harness::{Project, ints, parse_lines, wait_until};

#[test]
fn rate_holds_over_all_tasks() {
    let project = Project::with_spec(
        "
spouts: {numbers: {use: guests/numbers, parallelism: 3, rate: 400, with: {to: 201, splits: 3}}}
bolts: {drop: {use: discard, inputs: {numbers: shuffle}}}",
    );
    let stderr = project.gale(&["run", "spec.yaml", "--json"]).expect(0, &[]).stderr;
    let report = &parse_lines(stderr.lines().last().unwrap())[0];
    assert_eq!((&report["status"], &report["components"]["drop"]["received"]), (&"finished".into(), &201.into()));
    assert!(report["seconds"].as_f64().unwrap() >= 0.499, "{report}");
}

#[test]
fn an_idle_topology_uses_under_a_hundredth_of_a_core() {
    let project = Project::with_spec(
        "
spouts:
  numbers: {use: guests/numbers, with: {to: 1, linger: true}}
  lines: {use: stdin}
bolts:
  probe: {use: guests/probe, parallelism: 4, inputs: {numbers: shuffle}}
  show: {use: stdout, inputs: {probe: global, lines: global}}",
    );
    let running = project.spawn(project.command(&["run", "spec.yaml"]).stdin(Stdio::piped()));
    wait_until("the one tuple is through", || !project.read("stdout").is_empty());
    let before = running.processor_time();
    std::thread::sleep(Duration::from_secs(4));
    assert!(running.processor_time() - before < Duration::from_millis(40), "{:?}", running.processor_time() - before);
}

#[test]
fn a_slow_last_bolt_keeps_memory_flat_and_nothing_is_replayed_once_it_recovers() {
    // At a millisecond each, all the numbers would take far longer than the harness waits.
    let project = Project::with_spec(
        "
spouts: {numbers: {use: guests/numbers, with: {to: 20000000, linger: true}}}
bolts:
  fast: {use: guests/probe, inputs: {numbers: shuffle}}
  slow: {use: guests/probe, with: {mishap: dawdle, until: 1000}, inputs: {fast: shuffle}}",
    );
    let running = project.spawn(&mut project.command(&["run", "spec.yaml", "--json"]));
    wait_until("all is committed", || project.read("stderr").contains("committed 20000000"));
    assert!(running.peak_megabytes() < 150, "{} MB", running.peak_megabytes());
    running.signal(libc::SIGTERM);
    let report = parse_lines(running.wait().expect(0, &[]).stderr.lines().last().unwrap()).remove(0);
    assert_eq!(report["components"]["slow"]["received"], 20_000_000);
}

#[test]
fn word_count_stays_under_100_megabytes_while_its_reader_stalls() {
    let project = Project::with_spec(
        "
spouts: {lines: {use: stdin}}
bolts:
  split: {use: examples/split, parallelism: 2, inputs: {lines: shuffle}}
  count: {use: examples/count, parallelism: 2, inputs: {split: {fields: [word]}}}
  show: {use: stdout, with: {format: csv}, inputs: {count: global}}",
    );
    project.gale(&["check", "spec.yaml"]).expect(0, &[]);
    let mut running =
        project.spawn(project.command(&["run", "spec.yaml"]).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let (mut stdin, stdout) = (running.child.0.stdin.take().unwrap(), running.child.0.stdout.take().unwrap());
    let text: String =
        (0..29_000).map(|word| format!("word{word}{}", if word % 10 == 9 { '\n' } else { ' ' })).collect();
    std::thread::spawn(move || while stdin.write_all(text.as_bytes()).is_ok() {});
    let mut lines = BufReader::new(stdout).split(b'\n');
    assert!(lines.nth(3_000_000).is_some());
    std::thread::sleep(Duration::from_secs(2));
    assert!(running.peak_megabytes() < 100, "{} MB", running.peak_megabytes());
    drop(lines);
    running.wait().expect(0, &["stopped after"]);
}

#[test]
fn ctrl_c_lets_the_tuples_on_their_way_through() {
    let project = Project::with_spec(
        "
spouts: {numbers: {use: guests/numbers, with: {to: 1000000000}}}
bolts:
  slow: {use: guests/probe, with: {mishap: dawdle}, inputs: {numbers: shuffle}}
  show: {use: stdout, with: {format: jsonl}, inputs: {slow: global}}",
    );
    let running = project.start();
    wait_until("tuples flow", || project.read("stdout").lines().count() > 100);
    running.signal(libc::SIGINT);
    let ended = running.wait();
    let numbers = ints(&ended.tuples(), "n");
    assert_eq!(numbers, (0..numbers.len() as i64).collect::<Vec<_>>());
    assert!(numbers.len() < 20_000, "queues are sized by time, so few tuples wait for a slow bolt");
    ended.expect(0, &["stopped after", &format!("committed {} of", numbers.len())]);
}
