//! When time moves on, and when it must not.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Project, ints, parse_lines, sorted, wait_until};

const MINUTES: &str = "
  w: {use: window, parallelism: 2, with: {size: 1m, aggregate: {hits: count}}, inputs: {in: {fields: [key]}}}
  save: {use: file, with: {dir: out}, inputs: {w: global}}
  late: {use: file, with: {dir: late}, inputs: {w.late: global}}";

fn followed(time: &str, spout: &str) -> String {
    format!(
        "epoch: 10ms
spouts:
  in: {{use: file, {spout} time: {{field: at, {time}}}, with: {{path: 'in-*', follow: true, format: csv, fields: {{at: time-s, key: string}}}}}}
bolts:{MINUTES}"
    )
}

/// Waits for so many results, and returns their `hits`.
fn hits(project: &Project, results: usize) -> Vec<i64> {
    wait_until("windows close", || project.parts("out").matches('\n').count() >= results);
    ints(&project.tuples("out"), "hits")
}

fn log_line(second: usize) -> String {
    let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
    format!("c - - [01/Jan/2026:{hour:02}:{minute:02}:{second:02} +0000] \"GET / HTTP/1.1\" 200 1\n")
}

fn has_received(project: &Project, tuples: u64) -> bool {
    project.status()["components"]["w"]["received"] == tuples
}

#[test]
fn a_quiet_source_closes_its_last_window_and_only_that_makes_tuples_late() {
    let project = Project::with_spec(&followed("lag: 5s, idle: 200ms", "parallelism: 3,"));
    let _running = project.write("in-a", "at,key\n1,a\n2,a\n").start();
    assert_eq!(hits(&project, 1), [2]);
    project.append("in-a", "3,a\n4,b\n61,a\n62,a\n63,a\n");
    assert_eq!(sorted(hits(&project, 3)), [1, 2, 3]);
    wait_until("the late one is published", || project.parts("late").ends_with('\n'));
    assert_eq!(project.tuples("late"), [json!({"at": "1970-01-01T00:00:03Z", "key": "a"})]);
    assert_eq!(project.status()["components"]["w"]["watermark"], "1970-01-01T00:00:58Z");
}

#[test]
fn a_quiet_source_closes_no_window_that_the_clock_is_still_in() {
    let project = Project::with_spec(&followed("idle: 50ms", "").replace("size: 1m", "gap: 1h"));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let _running = project.write("in-a", format!("at,key\n{},old\n{now},new\n", now - 7200)).start();
    assert_eq!(hits(&project, 1), [1]);
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(project.tuples("out").iter().map(|row| &row["key"]).collect::<Vec<_>>(), ["old"]);
}

#[test]
fn a_file_that_is_behind_holds_time_back() {
    let project = Project::with_spec(&followed("idle: 1h", ""));
    let _running = project.write("in-a", "at,key\n1,a\n500,a\n").write("in-b", "at,key\n2,a\n").start();
    wait_until("all are in", || has_received(&project, 3));
    project.append("in-b", "3,a\n60,a\n");
    assert_eq!(hits(&project, 1), [3]);
}

#[test]
fn what_a_quiet_has_closed_is_not_emitted_again_after_a_crash() {
    let spec = followed("idle: 100ms", "").replace("size: 1m", "size: 1m, slide: 30s");
    let project = Project::with_spec(&spec);
    let running = project.write("in-a", "at,key\n40,a\n").start();
    assert_eq!(hits(&project, 2), [1, 1]);
    drop(running);
    let _running =
        project.append("in-a", "70,a\n130,a\n").spec(&spec.replace("parallelism: 2", "parallelism: 3")).start();
    assert_eq!(hits(&project, 4), [1; 4]);
    wait_until("the late one is published", || project.parts("late").contains("00:01:10Z"));
}

#[test]
fn files_that_wake_together_make_none_of_each_other_late() {
    let project = Project::with_spec(&followed("idle: 100ms", "parallelism: 2,"));
    let _running = project.write("in-a", "at,key\n1,a\n").write("in-b", "at,key\n1,a\n").start();
    for round in 0..3 {
        hits(&project, 1 + 10 * round);
        let lines: String = (1..=10).map(|minute| format!("{},a\n", (10 * round + minute) * 60)).collect();
        project.append("in-a", &lines).append("in-b", &lines);
    }
    assert_eq!(hits(&project, 31), [2; 31]);
}

#[test]
fn a_quiet_left_join_gives_up_only_what_has_no_match_and_only_its_match_is_late() {
    let read = |name| {
        format!(
            "{name}: {{use: file, time: {{field: at, idle: 100ms}}, with: {{path: {name}, follow: true, format: csv, fields: {{at: time-s, key: string}}}}}}"
        )
    };
    let project = Project::with_spec(&format!(
        "epoch: 10ms
spouts: {{{}, {}}}
bolts:
  j: {{use: join, with: {{kind: left, within: 10m}}, inputs: {{l: {{fields: [key]}}, r: {{fields: [key]}}}}}}
  save: {{use: file, with: {{dir: out, format: csv, columns: [key, r_at]}}, inputs: {{j: global}}}}
  late: {{use: file, with: {{dir: late, format: lines, columns: [key]}}, inputs: {{j.late: global}}}}",
        read("l"),
        read("r")
    ));
    let running = project.write("l", "at,key\n1,met\n1,alone\n").write("r", "at,key\n1,met\n").start();
    wait_until("it is given up", || project.parts("out").ends_with("alone,\n"));
    drop(running);
    let _running = project.append("r", "2,met\n2,alone\n").start();
    wait_until("both are published", || {
        project.parts("out").ends_with("met,1970-01-01T00:00:02Z\n") && project.parts("late") == "alone\n"
    });
    assert_eq!(project.parts("out").lines().count(), 4);
}

#[test]
fn each_file_has_its_watermark_at_once_when_a_run_goes_on() {
    let project = Project::with_spec(&followed("idle: 1h", ""));
    let running = project.write("in-a", "at,key\n1,a\n").write("in-b", "at,key\n500,a\n").start();
    wait_until("both are in", || has_received(&project, 2));
    project.beside(&["kill", "test"]).expect(0, &[]);
    running.wait().expect(0, &[]);
    let _running = project.append("in-a", "60,a\n").start();
    assert_eq!(hits(&project, 1), [1]);
}

#[test]
fn tuples_that_wait_for_a_commit_are_not_late_for_the_task_that_gets_them_next() {
    let spec = followed("idle: 1h", "").replace("epoch: 10ms", "epoch: 500ms");
    let spec = |size| spec.replace("parallelism: 2", &format!("parallelism: {size}, deliver: committed"));
    let project = Project::with_spec(&spec(4));
    let running = project.write("in-a", "at,key\n1,a\n1,b\n1,c\n1,d\n1,e\n").start();
    wait_until("they are in", || has_received(&project, 5));
    project.append("in-a", "2,a\n200,a\n");
    wait_until("the rest are committed", || has_received(&project, 7));
    drop(running);
    let _running = project.spec(&spec(1)).start();
    assert_eq!(sorted(hits(&project, 5)), [1, 1, 1, 1, 2]);
}

#[test]
fn time_starts_over_when_it_is_read_from_elsewhere_or_dropped() {
    let timed = followed("idle: 1h", "");
    let project = Project::with_spec(&timed.replace("time: {field: at, idle: 1h},", ""));
    let submit =
        |more: &[&str]| drop(project.spec(&timed).beside(&[&["submit", "spec.yaml"], more].concat()).expect(0, &[]));
    let _running = project.write("in-a", "at,key\n").start();
    wait_until("it runs on the clock", || project.status()["components"]["w"]["watermark"].is_string());
    project.append("in-a", "0,clock\n");
    wait_until("it is in", || has_received(&project, 1));
    submit(&[]);
    project.append("in-a", "1,a\n99999999999,future\n");
    wait_until("the future closes it", || project.parts("out").contains(r#""key":"a""#));
    project.append("in-a", "2,late\n");
    wait_until("it is late", || project.parts("late").ends_with('\n'));
    submit(&["--drop-state", "in.$time"]);
    project.append("in-a", "61,b\n120,b\n");
    wait_until("time goes on", || project.parts("out").contains(r#""key":"b""#));
    assert_eq!(project.tuples("late").len(), 1);
}

#[test]
fn a_bolt_that_ticks_after_its_input_has_ended_holds_no_window_open() {
    let project = Project::with_spec(
        "epoch: 10ms
spouts:
  done: {use: file, time: {field: at}, with: {path: in, format: csv, fields: {at: time-s, word: string, count: int}}}
  live: {use: file, time: {field: at, idle: 100ms}, with: {path: in, follow: true, format: csv, fields: {at: time-s}}}
bolts:
  top: {use: examples/top, inputs: {done: global}}
  w: {use: window, with: {size: 1m, late: drop, aggregate: {hits: count}}, inputs: {top: global, live: global}}
  save: {use: file, with: {dir: out}, inputs: {w: global}}",
    );
    let _running = project.write("in", "at,word,count\n1,a,1\n").start();
    assert_eq!(hits(&project, 1), [1]);
}

#[test]
fn failures_and_late_tuples_can_be_counted_in_windows() {
    let project = Project::with_spec(
        "
spouts: {log: {use: file, with: {path: log}}}
bolts:
  parse: {use: examples/requests, parallelism: 3, time: {field: at}, inputs: {log: shuffle}}
  w: {use: window, with: {size: 1s}, inputs: {parse: global}}
  failed: {use: window, with: {size: 1s, late: drop, aggregate: {hits: count}}, inputs: {parse.errors: global}}
  late: {use: window, with: {size: 1s, late: drop, aggregate: {hits: count}}, inputs: {w.late: global}}
  show: {use: stdout, with: {format: jsonl}, inputs: {failed: global, late: global}}",
    );
    let lines = |second| format!("bad\n{}{}", log_line(second), log_line(second / 2));
    let ended = project
        .write("log", (0..80_000).map(lines).collect::<String>())
        .gale(&["run", "spec.yaml", "--json"])
        .expect(0, &[]);
    let late = parse_lines(&ended.stderr).pop().unwrap()["components"]["w"]["late"].as_i64().unwrap();
    assert!(late > 0);
    assert_eq!(ints(&ended.tuples(), "hits").iter().sum::<i64>(), 80_000 + late);
}

#[test]
fn files_that_are_renamed_half_read_are_read_to_their_ends() {
    let project = Project::with_spec(&followed("", "rate: 20000,").replace("follow: true,", ""));
    let rows = |key: &str| format!("at,key\n{}", (0..1000).map(|at| format!("{at},{key}\n")).collect::<String>());
    (0..40).for_each(|file| _ = project.write(&format!("in-{file}"), rows("old")));
    let running = project.start();
    hits(&project, 1);
    for file in 0..40 {
        std::fs::rename(project.path(&format!("in-{file}")), project.path(&format!("was-{file}"))).unwrap();
        project.write(&format!("in-{file}"), rows("new"));
    }
    running.wait().expect(0, &[]);
    assert!(!project.parts("out").contains("new"));
    assert_eq!(hits(&project, 0).iter().sum::<i64>(), 40_000);
}

#[test]
fn quiet_standard_input_closes_its_last_window() {
    let spout =
        "in: {use: stdin, time: {field: at, idle: 100ms}, with: {format: csv, fields: {at: time-s, key: string}}}";
    let project = Project::with_spec(&format!("epoch: 10ms\nspouts: {{{spout}}}\nbolts:{MINUTES}"));
    let mut running = project.spawn(project.command(&["run", "spec.yaml"]).stdin(Stdio::piped()));
    running.child.0.stdin.as_ref().unwrap().write_all(b"at,key\n1,a\n").unwrap();
    assert_eq!(hits(&project, 1), [1]);
    drop(running.child.0.stdin.take());
    running.wait().expect(0, &[]);
}

#[test]
fn a_source_that_is_held_back_is_not_quiet() {
    let project = Project::with_spec(
        "
spouts:
  in: {use: file, time: {field: at, idle: 1ms}, with: {path: in.csv, format: csv, fields: {at: time-s, key: string}}}
  ahead: {use: file, time: {field: at, idle: 1ms}, with: {path: ahead.csv, format: csv, fields: {at: time-s, key: string}}}
bolts:
  slow: {use: guests/dawdle, inputs: {in: shuffle}}
  w: {use: window, with: {size: 1m, late: drop, aggregate: {hits: count}}, inputs: {in: global, ahead: global}}
  show: {use: stdout, with: {format: jsonl}, inputs: {w: global}}",
    );
    project.write("in.csv", format!("at,key\n{}", (0..1200).map(|at| format!("{at},a\n")).collect::<String>()));
    project.write("ahead.csv", "at,key\n0,b\n1199,b\n");
    assert_eq!(ints(&project.run().tuples(), "hits"), [&[61][..], &[60; 18], &[61]].concat());
}

#[test]
fn a_paused_source_is_not_quiet_and_a_stop_closes_nothing() {
    let project = Project::with_spec(&followed("idle: 100ms", "rate: 300,"));
    let running = project.write("in-a", format!("at,key\n{}", "1,a\n".repeat(900))).start();
    wait_until("some are in", || project.status()["components"]["w"]["received"].as_u64() > Some(0));
    project.beside(&["deactivate", "test"]).expect(0, &[]);
    std::thread::sleep(Duration::from_millis(400));
    project.beside(&["kill", "test"]).expect(0, &[]);
    running.wait().expect(0, &[]);
    let _running = project.spec(&followed("idle: 100ms", "")).start();
    assert_eq!(hits(&project, 1), [900]);
}

#[test]
fn a_window_that_is_open_at_a_crash_closes_with_no_more_input() {
    let project = Project::with_spec(&followed("idle: 1h", ""));
    let running = project.write("in-a", "at,key\n1,a\n2,a\n").start();
    wait_until("it is committed", || project.beside(&["state", "test", "w", "--json"]).stdout.contains(r#""hits":2"#));
    drop(running);
    let _running = project.spec(&followed("idle: 100ms", "")).start();
    assert_eq!(hits(&project, 1), [2]);
}

#[test]
fn without_time_a_tuple_has_that_of_its_spout() {
    let project = Project::with_spec(
        "
epoch: 10ms
spouts: {in: {use: guests/numbers, rate: 1000, with: {to: 500, linger: true}}}
bolts:
  w: {use: window, parallelism: 2, with: {size: 100ms, aggregate: {hits: count}}, inputs: {in: {fields: [key]}}}
  save: {use: file, with: {dir: out}, inputs: {w: global}}",
    );
    let (started, _running) = (jiff::Timestamp::now(), project.start());
    wait_until("all are counted", || {
        let parts = project.parts("out");
        parts.ends_with('\n') && ints(&parse_lines(&parts), "hits").iter().sum::<i64>() == 500
    });
    let ends = sorted(
        project
            .tuples("out")
            .iter()
            .map(|row| row["end"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap())
            .collect(),
    );
    assert!(started < ends[0] && ends[0] < ends[ends.len() - 1] && ends[ends.len() - 1] <= jiff::Timestamp::now());
}

#[test]
fn a_bolt_that_parses_the_time_has_a_watermark_for_each_file() {
    for [readers, parsers] in [[1, 1], [3, 4]] {
        let project = Project::with_spec(&format!(
            "
spouts: {{log: {{use: file, parallelism: {readers}, with: {{path: 'log-*'}}}}}}
bolts:
  parse: {{use: examples/requests, parallelism: {parsers}, time: {{field: at}}, inputs: {{log: shuffle}}}}
  w: {{use: window, with: {{size: 1m, late: drop, aggregate: {{hits: count}}}}, inputs: {{parse: global}}}}
  show: {{use: stdout, with: {{format: jsonl}}, inputs: {{w: global}}}}
  probe: {{use: guests/alarm, inputs: {{marks: {{fields: [key]}}}}}}
  marks: {{use: window, with: {{size: 1m, late: drop, aggregate: {{key: first(method), wish: first(path), millis: count}}}}, inputs: {{parse: global}}}}
  told: {{use: file, with: {{dir: told}}, inputs: {{probe: global}}}}"
        ));
        // More than stay open at once, all over the same hours.
        for file in 0..40 {
            project.write(&format!("log-{file}"), (0..6 * 3600).map(log_line).collect::<String>());
        }
        assert_eq!(ints(&project.run().tuples(), "hits"), [40 * 60; 360]);
        assert!(
            project.tuples("told")[359]["watermark"].as_str() > Some("2026-01-01T01"),
            "time moved only at the end"
        );
    }
}
