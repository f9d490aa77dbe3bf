//! Groupings, ports, state, ticks, `keep` and `after`, through real components.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{Project, ints, sorted, wait_until};

fn tasks_by(tuples: &[Value], field: &str) -> BTreeMap<i64, BTreeSet<i64>> {
    let mut tasks: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    ints(tuples, field)
        .into_iter()
        .zip(ints(tuples, "task"))
        .for_each(|(value, task)| _ = tasks.entry(value).or_default().insert(task));
    tasks
}

fn routed(source: &str, grouping: &str) -> Vec<Value> {
    let project = Project::with_spec(&format!(
        "
spouts: {{numbers: {{use: guests/numbers, with: {{to: 3001}}}}}}
bolts:
  sender: {{use: guests/probe, keep: [key], inputs: {{numbers: global}}}}
  reader: {{use: guests/probe, parallelism: 2, tasks: 5, keep: [key], inputs: {{{source}: {grouping}}}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{reader: global}}}}"
    ));
    project.run();
    project.tuples("out")
}

#[test]
fn each_grouping_in_a_spec_keeps_its_promise() {
    let everything: Vec<i64> = (0..3001).collect();
    for grouping in ["shuffle", "local-or-shuffle", "none"] {
        let tuples = routed("sender", grouping);
        let shares = (0..5).map(|task| ints(&tuples, "task").iter().filter(|got| **got == task).count());
        assert_eq!(sorted(shares.collect()), [600, 600, 600, 600, 601], "{grouping}");
        assert_eq!(sorted(ints(&tuples, "n")), everything);
    }
    for (grouping, tasks_for_a_key) in [("{fields: [key]}", 1), ("{partial-key: [key]}", 2)] {
        let tuples = routed("sender", grouping);
        assert_eq!(tasks_by(&tuples, "key").values().map(BTreeSet::len).max(), Some(tasks_for_a_key), "{grouping}");
        assert_eq!(sorted(ints(&tuples, "n")), everything);
    }
    let all = routed("sender", "all");
    assert!(all.len() == 5 * 3001 && tasks_by(&all, "n").values().all(|tasks| tasks.len() == 5));
    let global = routed("sender", "global");
    assert_eq!((ints(&global, "n"), ints(&global, "task")), (everything, vec![0; 3001]));
    let direct = routed("sender.dealt", "direct");
    assert!(direct.len() == 3001 && direct.iter().all(|tuple| tuple["task"] == tuple["n"].as_i64().unwrap() % 5));
}

#[test]
fn ports_share_keyed_state_and_every_task_gets_the_broadcast_rule_first() {
    let project = Project::with_spec(
        "
spouts:
  rules: {use: file, with: {path: rules.csv, format: csv, fields: {limit: int}}}
  early: {use: file, after: [rules], with: &payments {path: early.csv, format: csv, fields: {card: string, amount: int}}}
  closed: {use: file, after: [early], with: {path: closed.txt}}
  late: {use: file, after: [closed], with: {<<: *payments, path: late.csv}}
bolts:
  ledger:
    use: guests/ledger
    parallelism: 2
    tasks: 4
    inputs:
      early: {fields: [card]}
      late: {fields: [card]}
      closed: {fields: [line], port: closures}
      rules: {grouping: all, port: rules}
  save: {use: file, with: {dir: out}, inputs: {ledger: global}}
  refused: {use: file, with: {dir: refused}, inputs: {ledger.errors: global}}",
    );
    project.write("rules.csv", "limit\n1\n100\n").write("closed.txt", "a\nnever opened\n");
    project
        .write("early.csv", "card,amount\na,5\nb,7\nb,500\nc,900\n,1\n")
        .write("late.csv", "card,amount\na,1\nb,2\nc,3\n,4\n")
        .run();
    let receipts = project
        .tuples("out")
        .into_iter()
        .map(|r| format!("{} {} {} {}", r["card"], r["total"], r["history"], r["is_new"]).replace('"', ""));
    let expected = [
        "a 1 +1 true",
        "a 5 +5 true",
        "b 7 +7 true",
        "b 9 +7+2 false",
        "c 3 +3 true",
        "null 1 +1 true",
        "null 5 +1+4 false",
    ];
    assert_eq!(sorted(receipts.collect()), expected);
    assert_eq!(
        sorted(project.tuples("refused").iter().map(|error| error["tuple"]["amount"].as_i64()).collect()),
        [Some(500), Some(900)]
    );
}

#[test]
fn after_waits_for_tuples_that_go_through_committed_bolts() {
    let project = Project::with_spec(
        "
spouts:
  first: {use: guests/numbers, with: {to: 3}}
  second: {use: guests/numbers, after: [first], with: {to: 1}}
bolts:
  held: {use: guests/probe, deliver: committed, inputs: {first: global}}
  held-again: {use: guests/probe, deliver: committed, inputs: {held: global}}
  show: {use: stdout, with: {format: csv, columns: [n, handled]}, inputs: {held-again: global, second: global}}",
    );
    assert_eq!(project.run().stdout, "n,handled\n0,1\n1,2\n2,3\n0,\n");
}

#[test]
fn every_kind_and_null_survives_a_component_and_its_state() {
    let project = Project::with_spec(
        "
spouts:
  values:
    use: file
    with: {path: in.jsonl, format: jsonl, fields: {key: int, json: json, flag: bool, int: int, float: float, the text: string, bytes: bytes, time: time}}
bolts:
  delay: {use: guests/kinds, inputs: {values: {fields: [key]}}}
  show: {use: stdout, with: {format: jsonl}, inputs: {delay: global}}",
    );
    let nulls =
        json!({"flag": null, "int": null, "float": null, "the text": null, "bytes": null, "time": null, "json": null});
    let one = json!({"flag": true, "int": i64::MIN, "float": -1.5e300, "the text": "a \"b\"\n風", "bytes": "AP8=", "time": "1969-12-31T23:59:59.000001Z", "json": [1, 2]});
    let other = json!({"flag": false, "int": i64::MAX, "float": 0.1, "the text": "", "bytes": "", "time": "2030-01-01T00:00:00Z", "json": []});
    let rows: Vec<Value> = [one, nulls.clone(), other].into_iter().cycle().take(100).collect();
    project.write("in.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    assert_eq!(project.run().tuples(), [&[nulls], &rows[..99]].concat());
}

#[test]
fn keep_copies_input_fields_onto_each_tuple_that_they_cause() {
    let project = Project::with_spec(
        "
spouts: {posts: {use: file, with: {path: in.csv, format: csv, fields: {id: int, line: string}}}}
bolts:
  split: {use: examples/split, keep: all, inputs: {posts: shuffle}}
  count: {use: examples/count, with: {step: 10}, keep: [id], inputs: {split: {fields: [word]}}}
  show: {use: stdout, with: {format: csv}, inputs: {count: global}}",
    );
    let long_line = "x ".repeat(3000);
    let printed = project.write("in.csv", format!("id,line\n1,a b\n,b\n3,\"\"\n4,{long_line}\n5,a")).run().stdout;
    let from_long_line: String = (1..=3000).map(|count| format!("x,{count}0,4\n")).collect();
    assert_eq!(printed, format!("word,count,id\na,10,1\nb,10,1\nb,20,\n{from_long_line}a,20,5\n"));
}

#[test]
fn ticks_go_on_while_nothing_flows_and_come_once_more_at_the_end() {
    let project = Project::with_spec(
        "
spouts: {lines: {use: stdin}}
bolts:
  split: {use: examples/split, inputs: {lines: shuffle}}
  count: {use: examples/count, inputs: {split: {fields: [word]}}}
  top: {use: examples/top, with: {size: 1}, tick: 20ms, inputs: {count: global}}
  show: {use: stdout, with: {format: lines, columns: [word]}, inputs: {top: global}}",
    );
    let mut running = project.spawn(project.command(&["run", "spec.yaml"]).stdin(std::process::Stdio::piped()));
    let mut stdin = running.child.0.stdin.take().unwrap();
    std::io::Write::write_all(&mut stdin, b"first\n").unwrap();
    wait_until("three ticks have printed", || project.read("stdout").starts_with("first\nfirst\nfirst\n"));
    std::io::Write::write_all(&mut stdin, b"last last").unwrap();
    drop(stdin);
    assert!(running.wait().expect(0, &[]).stdout.ends_with("last\n"));
}

#[test]
fn ticks_that_come_faster_than_their_tuples_are_handled_do_not_crowd_out_the_input() {
    let project = Project::with_spec(
        "
spouts: {lines: {use: file, with: {path: text}}}
bolts:
  split: {use: examples/split, inputs: {lines: shuffle}}
  count: {use: examples/count, inputs: {split: {fields: [word]}}}
  top: {use: examples/top, with: {size: 40}, tick: 2ms, inputs: {count: global}}
  slow: {use: guests/dawdle, inputs: {top: global}}",
    );
    project.write("text", crate::harness::genesis().repeat(20)).run();
}

#[test]
fn a_spouts_splits_are_shared_among_its_tasks_and_committed() {
    let project = Project::with_spec(
        "
spouts: {numbers: {use: guests/numbers, parallelism: 2, tasks: 3, with: {to: 50000, splits: 5}}}
bolts: {save: {use: file, with: {dir: out}, inputs: {numbers: global}}}",
    );
    project.run().expect(0, &["numbers[0] committed 10000 of split 0", "numbers[2] committed 10000 of split 2"]);
    assert_eq!(sorted(ints(&project.tuples("out"), "n")), (0..50_000).collect::<Vec<_>>());
}

#[test]
fn dollars_are_left_alone_and_a_secret_arrives_unchanged_and_is_never_shown() {
    let secret = "it's \"a\": secret\n${n} #{}";
    let spec = |with: &str| {
        format!(
            "
params: {{n: 1}} # $HOME and ${{nothing}}
spouts: {{numbers: {{use: guests/numbers, with: {{to: '${{n}}'}}}}}}
bolts:
  probe: {{use: guests/probe, with: {with}, inputs: {{numbers: global}}}}
  show: {{use: stdout, with: {{format: jsonl}}, inputs: {{probe: global}}}}"
        )
    };
    let project = Project::with_spec(&spec("{note: '$1 $${n} ${n} ${env:SECRET}'}"));
    let run = || project.spawn(project.command(&["run", "spec.yaml"]).env("SECRET", secret)).wait();
    assert_eq!(run().expect(0, &[]).tuples()[0]["note"], format!("$1 ${{n}} 1 {secret}"));
    project.spec(&spec("{every: '${env:SECRET}'}"));
    assert!(!run().expect(2, &["expected a whole number, found `${env:SECRET}`"]).stderr.contains("secret"));
    // Here the message is the component's own.
    project.spec(&spec("{times: '${env:PIN}'}"));
    project
        .spawn(project.command(&["run", "spec.yaml"]).env("PIN", "98765432"))
        .wait()
        .expect(2, &["`times` is ${env:PIN}, which"]);
}
