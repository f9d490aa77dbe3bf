//! What `window` and `join` give, against `reference.py`.

use serde_json::{Value, json};

use crate::crashes::{kills, run_briefly};
use crate::events::{
    self, AGGREGATES, FIELDS, LAG, assert_all_as_reference, assert_as_reference, write_both, write_events,
};
use crate::harness::{Project, ints, parse_lines, root, sorted, wait_until};

/// A spout `in` of the JSON lines in `in.jsonl`, then `bolts`, and a bolt that prints `w`.
fn over_lines(fields: &str, lines: &[Value], bolts: &str) -> Project {
    let project = Project::with_spec(&format!(
        "spouts: {{in: {{use: file, time: {{field: at}}, with: {{path: in.jsonl, format: jsonl, fields: {{at: time-s, {fields}}}}}}}}}
bolts:
  {bolts}
  show: {{use: stdout, with: {{format: jsonl}}, inputs: {{w: global}}}}"
    ));
    project.write("in.jsonl", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    project
}

#[test]
fn every_window_and_join_gives_what_a_batch_does_at_any_size() {
    for (seed, sizes) in [[1, 1, 1], [2, 3, 7], [4, 2, 2]].into_iter().enumerate() {
        let project = Project::with_spec(&format!("epoch: 30ms\n{}", events::spec("", sizes)));
        write_both(&project, 6000, seed as u64);
        let ended = project.run();
        assert_all_as_reference(&project);
        assert!(!ended.stderr.contains("late tuples"), "{}", ended.stderr);
        assert!(["deep", "sessions", "outer", "silence"].iter().all(|bolt| project.state(bolt, &[]).is_empty()));
    }
}

#[test]
fn crashes_and_other_sizes_on_the_way_change_nothing() {
    let (project, mut random) = (Project::new(), fastrand::Rng::with_seed(4));
    let mut resize = |spout: &str| {
        project
            .spec(&format!("epoch: 5ms\n{}", events::spec(spout, [1..4, 1..4, 1..6].map(|range| random.usize(range)))));
    };
    write_both(&project, 400 * kills(), 4);
    resize("");
    project.gale(&["check", "spec.yaml"]).expect(0, &[]);
    let (mut delays, mut with_open_windows) = (fastrand::Rng::with_seed(5), 0);
    for patience in (150..).step_by(10) {
        resize("rate: 1500");
        let before = project.parts("deep").len();
        assert!(!run_briefly(&project, &mut delays, patience).1, "there are too few events for so many kills");
        with_open_windows += usize::from(project.parts("deep").len() > before);
        if with_open_windows >= kills() / 2 {
            break;
        }
    }
    resize("");
    project.run().expect(0, &["goes on from"]);
    assert_all_as_reference(&project);
}

#[test]
fn entries_of_format_1_open() {
    let project = Project::with_spec(&events::spec("", [1, 2, 3]));
    project.copy_in(&root().join("tests/fixtures/time-1/."));
    project.gale(&["run", "spec.yaml", "--state", "state"]).expect(0, &["goes on from"]);
    assert_all_as_reference(&project);
}

/// The counts are DuckDB's. `tests/bench/nexmark` compares every row with its, on more events.
#[test]
fn the_nexmark_queries_find_as_many_rows_as_sql_does() {
    for (query, rows) in [(0, 690), (1, 690), (2, 20), (3, 21), (5, 231), (7, 19), (8, 9), (11, 56)] {
        let spec = root().join(format!("specs/nexmark/q{query}.yaml"));
        let ended = Project::new().gale(&["run", spec.to_str().unwrap()]).expect(0, &[]);
        assert_eq!(ended.stdout.lines().count() - 1, rows, "q{query}");
    }
}

fn one_window(shape: &str, more_bolts: &str) -> Project {
    Project::with_spec(&format!(
        "spouts: {{left: {{use: file, time: {{field: at, lag: {LAG}ms}}, with: {{path: 'left-*', format: jsonl, fields: {FIELDS}}}}}}}
bolts:
  w: {{use: window, parallelism: 3, with: {{{shape}, aggregate: {AGGREGATES}}}, inputs: {{left: {{fields: [key]}}}}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{w: global}}}}
  {more_bolts}"
    ))
}

#[test]
fn count_windows_go_by_arrival_and_the_end_closes_the_last() {
    let project = one_window("count: 7", "");
    write_events(&project, "left", (3000, 1), 10 * LAG, 6);
    project.run();
    assert_as_reference(&project, project.tuples("out"), "counts 7");
}

#[test]
fn a_tuple_is_in_all_its_windows_or_else_late() {
    for (shape, windows_of_each) in [("size: 100ms", 1), ("size: 400ms, slide: 40ms", 10), ("gap: 20ms", 1)] {
        let project = one_window(shape, "late: {use: file, with: {dir: late}, inputs: {w.late: global}}");
        write_events(&project, "left", (30_000, 1), 30 * LAG, 7);
        let ended = project.gale(&["run", "spec.yaml", "--json"]).expect(0, &[]);
        let (out, late) = (project.tuples("out"), project.tuples("late"));
        assert!(!late.is_empty() && parse_lines(&ended.stderr).pop().unwrap()["components"]["w"]["late"] == late.len());
        assert_eq!(ints(&out, "tuples").iter().sum::<i64>(), (30_000 - late.len() as i64) * windows_of_each);
        let mut windows = sorted(out.iter().map(|row| format!("{} {}", row["key"], row["start"])).collect());
        windows.dedup();
        assert_eq!(windows.len(), out.len(), "a window is emitted twice");
    }
}

#[test]
fn a_sum_that_overflows_fails_its_window_whatever_the_order() {
    let lines = [(0, i64::MAX), (0, i64::MAX), (0, -i64::MAX), (1, i64::MAX), (1, 1), (2, 5)]
        .map(|(at, n)| json!({"at": at, "n": n}));
    let window = "w: {use: window, with: {size: 1s, late: drop, aggregate: {total: sum(n), tuples: count}}, inputs: {in: global}}";
    let cause = "`total: sum(n)` overflows: 9223372036854775808 does not fit in an int";
    over_lines("n: int", &lines, window).start().wait().expect(1, &[cause, r#""start":"1970-01-01T00:00:01Z""#]);

    let project = over_lines(
        "n: int",
        &lines,
        &format!("{window}\n  e: {{use: file, with: {{dir: e}}, inputs: {{w.errors: global}}}}"),
    );
    assert_eq!(ints(&project.run().tuples(), "total"), [i64::MAX, 5]);
    let [failed] = &project.tuples("e")[..] else { panic!("one result fails") };
    assert_eq!((&failed["error"], &failed["tuple"]["tuples"]), (&json!(cause), &json!(2)));

    let floats = [1e308, 1e308].map(|n| json!({"at": 0, "n": n}));
    over_lines("n: float", &floats, window).start().wait().expect(1, &["the sum does not fit in a float"]);
    let tenths = vec![json!({"at": 0, "n": 0.1}); 10];
    assert_eq!(over_lines("n: float", &tenths, window).run().tuples()[0]["total"], 1.0);
}

#[test]
fn a_tuple_with_no_time_fails_and_shows_only_its_own_fields() {
    let project = over_lines(
        "n: int",
        &[json!({"n": 1})],
        "w: {use: window, with: {size: 1s, late: drop}, inputs: {in: global}}",
    );
    project.start().wait().expect(1, &["it has no time", "tuple: {\"at\":null,\"n\":1}\n"]);
}

#[test]
fn a_key_that_is_called_as_a_bound_is_named_after_its_input() {
    let bolts = "v: {use: window, with: {size: 1s, late: drop}, inputs: {in: {fields: [n]}}}
  w: {use: window, with: {size: 1m, late: drop, aggregate: {keys: count}}, inputs: {v: {fields: [start]}}}";
    let project = over_lines("n: int", &[1, 2, 2].map(|n| json!({"at": 7, "n": n})), bolts);
    let expected = json!({"v_start": "1970-01-01T00:00:07Z", "start": "1970-01-01T00:00:00Z", "end": "1970-01-01T00:01:00Z", "keys": 2});
    assert_eq!(project.run().tuples(), [expected]);
}

#[test]
fn a_lookup_gives_the_latest_row_or_nulls() {
    let project = Project::with_spec(
        "
spouts:
  users: {use: file, with: {path: users.csv, format: csv, fields: {id: int, name: string, op: string}}}
  clicks: {use: file, after: [users], with: {path: clicks.csv, format: csv, fields: {user: int, name: string}}}
bolts:
  j: {use: join, parallelism: 3, with: {kind: lookup, table: users}, inputs: {users: {fields: [id]}, clicks: {fields: [user]}}}
  show: {use: stdout, with: {format: csv, columns: [user, clicks_name, users_name]}, inputs: {j: global}}",
    );
    project.write(
        "users.csv",
        "id,name,op\n1,old,insert\n2,gone,insert\n1,new,update\n2,,delete\n,nobody,insert\n3,,delete\n3,back,insert\n",
    );
    project.write("clicks.csv", "user,name\n1,a\n2,b\n3,c\n4,d\n,e\n1,f\n");
    let lines = sorted(project.run().stdout.lines().skip(1).map(str::to_owned).collect());
    assert_eq!(lines, [",e,", "1,a,new", "1,f,new", "2,b,", "3,c,back", "4,d,"]);
}

#[test]
fn memory_stays_flat_with_ever_new_keys() {
    let project = Project::with_spec(
        "
epoch: 100ms
spouts: {numbers: {use: guests/numbers, with: {to: 1000000000000}}}
bolts:
  a: {use: guests/dated, time: {field: at}, inputs: {numbers: shuffle}}
  b: {use: guests/dated, time: {field: at}, inputs: {numbers: shuffle}}
  sliding: {use: window, with: {size: 2s, slide: 1s, late: drop, aggregate: {all: collect(at), top: max(at)}}, inputs: {a: {fields: [pair]}}}
  sessions: {use: window, with: {gap: 1s, late: drop, aggregate: {times: distinct(at)}}, inputs: {a: {fields: [pair]}}}
  joined: {use: join, with: {kind: left, within: 1s}, inputs: {a: {fields: [pair]}, b: {fields: [pair]}}}",
    );
    let running = project.start();
    let peak_after = |tuples: u64| {
        wait_until("enough have gone through", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            project.status()["components"]["sliding"]["received"].as_u64() > Some(tuples)
        });
        running.peak_megabytes()
    };
    let (early, late) = (peak_after(1_000_000), peak_after(6_000_000));
    assert!(late <= early + 25, "{early} MB grew to {late} MB");
}

#[test]
fn open_windows_are_not_read_under_other_settings() {
    let spec = |with: &str| {
        format!(
            "epoch: 5ms
spouts: {{in: {{use: file, time: {{field: at}}, with: {{path: in.csv, follow: true, format: csv, fields: {{at: time-s, n: int}}}}}}}}
bolts:
  w: {{use: window, with: {{late: drop, {with}}}, inputs: {{in: global}}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{w: global}}}}"
        )
    };
    let project = Project::with_spec(&spec("size: 1m, aggregate: {a: sum(n), b: count}"));
    let running = project.write("in.csv", "at,n\n1,5\n").start();
    wait_until("it is committed", || project.beside(&["state", "test", "w", "--json"]).stdout.contains(r#""a":5"#));
    drop(running);
    let refused = |with, messages| drop(project.spec(&spec(with)).start().wait().expect(2, messages));
    refused(
        "size: 2m, aggregate: {a: sum(n), b: count}",
        &["made with `size: 1m`, and it now has `size: 2m`", "`--drop-state w`"],
    );
    refused("size: 1m, aggregate: {a: max(n), b: count}", &["`a: sum(n)`", "`--drop-state w.a`"]);
    refused("size: 1m, aggregate: {b: count}", &["`--drop-state w.a`"]);

    project.spec(&spec("size: 1m, aggregate: {a: max(n), b: count, c: count}")).append("in.csv", "2,3\n61,0\n");
    let _running = project.spawn(&mut project.command(&["run", "spec.yaml", "--drop-state", "w.a"]));
    wait_until("it closes", || project.parts("out").ends_with('\n'));
    assert_eq!(["a", "b", "c"].map(|name| ints(&project.tuples("out"), name)[0]), [3, 2, 1]);
}

#[test]
fn a_wrong_use_of_time_is_told_its_cause() {
    let window = |with: &str| format!("use: window, with: {{late: drop, {with}}}, inputs: {{in: {{fields: [key]}}}}");
    let join =
        |with: &str, other: &str| format!("use: join, with: {{{with}}}, inputs: {{in: {{fields: [key]}}, {other}}}");
    let cases = [
        (window("size: 1m").replace("late: drop, ", ""), "have a bolt read `w.late`, or give `late: drop`"),
        (window("size: 1m, gap: 1m"), "exactly one of `size`, `gap` and `count`"),
        (window("count: 5, slide: 1s"), "`slide` goes with `size`"),
        (window("count: 0"), "`count` must be at least 1"),
        (window("size: 100d, slide: 1s"), "past the limit of 1000000 times `slide`"),
        (window("size: 1M"), "`5m` or `30d`"),
        (
            "use: window, with: {count: 2}, time: {field: end}, inputs: {plain: global}".to_owned(),
            "on the clock's time",
        ),
        (window("size: 1500ns"), "a whole number of microseconds"),
        (window("size: 1m, aggregate: {a: avg(n)}"), "unknown aggregate `avg(n)`; did you mean `mean`?"),
        (window("size: 1m, aggregate: {a: sum(tga)}"), "no input has a field `tga`; did you mean `tag`?"),
        (window("size: 1m, aggregate: {a: sum(tag)}"), "`sum` needs an int or a float, and `tag` is string"),
        (window("size: 1m, aggregate: {a: max}"), "`max` needs a field"),
        (window("size: 1m, aggregate: {end: count}"), "has a field `end` already"),
        (window("size: 1m").replace("{fields: [key]}", "shuffle"), "needs a `fields` grouping"),
        (window("size: 1m") + ", ttl: 1s", "frees its state by itself"),
        (window("size: 1m") + ", keep: all", "can keep no fields"),
        (window("size: 1m") + ", time: {field: key}", "`key` is string, and must be a time"),
        (window("size: 1m") + ", time: {field: strat}", "`w` emits no field `strat`; did you mean `start`?"),
        (join("within: 1m", ""), "a join has two inputs, and `w` has 1"),
        (join("kind: left", "plain: {fields: [line]}"), "needs `within`"),
        (join("within: 1m", "plain: {fields: [line]}"), "`in` has an event time and `plain` has none"),
        (join("kind: lookup, table: plian", "plain: {fields: [line]}"), "did you mean `plain`?"),
        (join("kind: lookup, table: plain", "plain: {fields: [line]}"), "nothing to look up"),
        (join("kind: lookup, table: in", "plain: all"), "goes by key"),
        ("use: discard, ttl: 1s, inputs: {in: all}".to_owned(), "`ttl` is for keyed state, and `w` has none"),
        (
            "use: examples/silence, with: {seconds: 1}, inputs: {in: {fields: [key]}}".to_owned(),
            "its timer, which has only the key, has no field `device`",
        ),
    ];
    let project = Project::new();
    project.write("in.jsonl", "");
    for (bolt, message) in cases {
        project.spec(&format!(
            "spouts:
  in: {{use: file, time: {{field: at}}, with: {{path: in.jsonl, format: jsonl, fields: {FIELDS}}}}}
  plain: {{use: file, with: {{path: in.jsonl}}}}
bolts:
  w: {{{bolt}}}"
        ));
        project.gale(&["check", "spec.yaml"]).expect(2, &["spec.yaml:6:", message]);
    }
}
