//! Tuples that fail, and guests that misbehave.

use crate::harness::{Project, ints};

fn probe(to: i64, keys: &str, reads_errors: bool) -> Project {
    let errors =
        if reads_errors { "failed: {use: file, with: {dir: failed}, inputs: {'*.errors': global}}" } else { "" };
    Project::with_spec(&format!(
        "
spouts: {{numbers: {{use: guests/numbers, with: {{to: {to}}}}}}}
bolts:
  probe: {{use: guests/probe, inputs: {{numbers: shuffle}}, {keys}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{probe: global}}}}
  {errors}"
    ))
}

/// Checks that just the numbers which `every` divides failed, with no trace in the output or the state.
fn assert_only_multiples_failed(project: &Project, to: i64, every: i64, cause: &str) {
    let (failed, spared): (Vec<i64>, Vec<i64>) = (0..to).partition(|n| n % every == 0);
    let (out, errors) = (project.tuples("out"), project.tuples("failed"));
    assert_eq!(ints(&out, "n"), spared);
    assert_eq!(ints(&out, "handled"), (1..=spared.len() as i64).collect::<Vec<_>>());
    assert_eq!(errors.iter().map(|error| error["tuple"]["n"].as_i64().unwrap()).collect::<Vec<_>>(), failed);
    assert!(
        errors.iter().all(|error| error["component"] == "probe" && error["error"].as_str().unwrap().contains(cause)),
        "{}",
        errors[0]
    );
}

#[test]
fn an_error_or_a_panic_costs_only_its_tuple() {
    for (mishap, cause) in [("error", "is unlucky"), ("panic", "is fatal")] {
        let project = probe(100_000, &format!("with: {{mishap: {mishap}, every: 1000}}"), true);
        project.run();
        assert_only_multiples_failed(&project, 100_000, 1000, cause);
    }
}

#[test]
fn a_guest_that_runs_away_fails_at_its_limit() {
    for (mishap, cause) in [
        ("loop", "`limits.call` of 500ms"),
        ("sleep", "`limits.call`"),
        ("allocate", "`limits.memory` of 8.0 MiB"),
        ("recurse", "stack"),
    ] {
        let project =
            probe(100, &format!("with: {{mishap: {mishap}, every: 77}}, limits: {{call: 500ms, memory: 8MiB}}"), true);
        project.run();
        assert_only_multiples_failed(&project, 100, 77, cause);
    }
}

#[test]
fn time_spent_waiting_for_a_thread_does_not_count_against_a_call() {
    let project = probe(40, "parallelism: 40, with: {mishap: compute}, limits: {call: 700ms}", false);
    project.spawn(project.command(&["run", "spec.yaml"]).env("TOKIO_WORKER_THREADS", "1")).wait().expect(0, &[]);
}

#[test]
fn a_failure_that_nobody_reads_stops_the_run_and_shows_the_tuple_and_the_place() {
    let ended = probe(100, "with: {mishap: panic, every: 50}", false).start().wait();
    ended.expect(
        1,
        &[
            "`probe` failed on a tuple",
            "0 is fatal",
            "src/lib.rs:",
            "at probe::give_up",
            "log: giving up",
            r#"tuple: {"n":0,"key":0}"#,
            "`probe.errors`",
        ],
    );
}

#[test]
fn retry_tries_as_often_as_it_says_and_keeps_the_order() {
    let project = probe(300, "with: {mishap: flake, every: 7, times: 2}, retry: {times: 2, delay: 1ms}", false);
    project.run();
    assert_eq!(ints(&project.tuples("out"), "handled"), (1..=300).collect::<Vec<_>>());
    assert_eq!(ints(&project.tuples("out"), "n"), (0..300).collect::<Vec<_>>());

    let project = probe(300, "with: {mishap: flake, every: 7, times: 2}, retry: {times: 1, delay: 1ms}", true);
    project.run();
    assert_only_multiples_failed(&project, 300, 7, "not this time");
}

#[test]
fn a_tuple_waits_for_what_is_unavailable_and_does_not_fail() {
    let project = probe(300, "with: {mishap: vanish, every: 100, times: 4}", false);
    project.run().expect(0, &["unavailable, trying again: the service is away"]);
    assert_eq!(ints(&project.tuples("out"), "n"), (0..300).collect::<Vec<_>>());
}

#[test]
fn a_null_that_the_handler_cannot_take_fails_its_tuple() {
    let project = Project::with_spec(
        "
spouts: {rows: {use: file, with: {path: in.jsonl, format: jsonl, fields: {line: string}}}}
bolts: {split: {use: examples/split, inputs: {rows: shuffle}}}",
    );
    project.write("in.jsonl", "{}").start().wait().expect(1, &["`line` is null", r#"{"line":null}"#]);
}

#[test]
fn a_keys_state_past_its_limit_fails_the_tuple_that_grew_it() {
    let project = Project::with_spec(
        "
spouts:
  payments: {use: file, with: {path: in.csv, format: csv, fields: {card: string, amount: int}}}
  nothing: {use: file, with: {path: empty, format: csv, fields: {card: string, limit: int}}}
  closed: {use: file, with: {path: empty, format: csv, fields: {card: string}}}
bolts:
  ledger:
    use: guests/ledger
    limits: {row: 14B}
    inputs: {payments: {fields: [card]}, nothing: {grouping: all, port: rules}, closed: {fields: [card], port: closures}}
  show: {use: stdout, with: {format: lines, columns: [history]}, inputs: {ledger: global}}
  drop: {use: discard, inputs: {ledger.errors: global}}",
    );
    let printed =
        project.write("empty", "").write("in.csv", "card,amount\na,-1\na,-2\na,-300\na,-4\na,-5\nb,-6\n").run().stdout;
    assert_eq!(printed, "-1\n-1-2\n-1-2-4\n-6\n");
}
