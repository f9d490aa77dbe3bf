//! Wrong specs, each beside what it must be told. All end with status 2.

use crate::harness::Project;

const LINES: &str = "spouts: {lines: {use: file, with: {path: spec.yaml}}}";

#[track_caller]
fn refused(project: &Project, messages: &[&str]) -> String {
    project.gale(&["check", "spec.yaml"]).expect(2, messages);
    project.start().wait().expect(2, messages).stderr
}

#[test]
fn a_wrong_bolt_is_told_its_place_and_the_cause() {
    let split = "s: {use: examples/split, inputs: {lines: shuffle}}\n  ";
    let cases = [
        (
            "b: {use: discard, paralelism: 2, inputs: {lines: all}}",
            "4:21: error: unknown key `paralelism`; did you mean `parallelism`?",
        ),
        ("b: {use: discard, use: stdout, inputs: {lines: all}}", "4:21: error: duplicate key `use`"),
        ("b: {inputs: {lines: all}}", "4:6: error: the key `use` is missing"),
        (
            "b: {use: stdot, inputs: {lines: all}}",
            "4:12: error: there is no built-in bolt `stdot`; did you mean `stdout`?",
        ),
        ("b: {use: stdin, inputs: {lines: all}}", "`stdin` is a spout"),
        ("b: {use: discard}", "4:3: error: the bolt `b` reads nothing"),
        ("b: {use: discard, inputs: {line: all}}", "4:30: error: unknown component `line`; did you mean `lines`?"),
        ("b: {use: discard, inputs: {lines.error: all}}", "`lines` has no stream `error`; did you mean `errors`?"),
        ("b: {use: discard, inputs: {lines: shufle}}", "4:37: error: unknown value `shufle`; did you mean `shuffle`?"),
        (
            "b: {use: discard, inputs: {lines: {fields: [lien]}}}",
            "4:47: error: `lines` has no field `lien`; did you mean `line`?",
        ),
        ("b: {use: discard, inputs: {lines: fields}}", "name the fields of the key"),
        ("b: {use: discard, inputs: {lines: direct}}", "`direct` needs a sender that names the task"),
        ("b: {use: discard, inputs: {lines.errors: {fields: [tuple]}}}", "`tuple` is json, which cannot be a key"),
        ("b: {use: discard, parallelism: 0, inputs: {lines: all}}", "`parallelism` must be from 1 to 720"),
        (
            "b: {use: discard, parallelism: 3, tasks: 2, inputs: {lines: all}}",
            "`tasks` cannot be less than `parallelism`",
        ),
        ("b: {use: discard, rate: 5, inputs: {lines: all}}", "`rate` is for spouts"),
        ("b: {use: discard, tick: 5, inputs: {lines: all}}", "expected a duration above zero with a unit"),
        ("b: {use: discard, tick: 5s, inputs: {lines: all}}", "`b` has no tick handler"),
        ("b: {use: '${env:HOME}', inputs: {lines: all}}", "allowed only under a component's `with`"),
        ("b: {use: file, with: {dir: '${out}'}, inputs: {lines: all}}", "unknown param `out`"),
        ("b: {use: file, with: {dir: ${out}}, inputs: {lines: all}}", "needs quotes"),
        (
            "b: {use: stdout, with: {columns: {a: lin}}, inputs: {lines: all}}",
            "has a field `lin`; did you mean `line`?",
        ),
        (
            "b: {use: discard, inputs: {c: all}}\n  c: {use: discard, inputs: {b: all}}",
            "5:30: error: this makes a cycle: c -> b -> c",
        ),
        (
            "b: {use: examples/count, inputs: {lines: {fields: [line]}}}",
            "`b` reads `word`, but `lines` has no field `word`",
        ),
        ("b: {use: examples/sentences, inputs: {lines: all}}", "it is a spout, and this is under `bolts`"),
        ("b: {use: ./nowhere, inputs: {lines: all}}", "4:12: error: cannot use `./nowhere`: No such file"),
        (
            &format!("{split}b: {{use: examples/count, inputs: {{s: shuffle}}}}"),
            "5:40: error: `b` keeps keyed state, so it needs a `fields` grouping",
        ),
        (
            &format!("{split}b: {{use: examples/count, with: {{stepp: 2}}, inputs: {{s: {{fields: word}}}}}}"),
            "did you mean `step`?",
        ),
        (
            &format!("{split}b: {{use: examples/count, keep: [word], inputs: {{s: {{fields: word}}}}}}"),
            "`b` emits a field `word` of its own",
        ),
        (
            "b: {use: guests/ledger, inputs: {lines: {grouping: shuffle, port: rules}}}",
            "writes broadcast state, so its grouping must be `all`",
        ),
        (
            "b: {use: guests/ledger, inputs: {lines: {fields: line, port: closures}}}",
            "no input goes to the port `rules`",
        ),
    ];
    for (bolts, message) in cases {
        refused(&Project::with_spec(&format!("{LINES}\nbolts:\n  {bolts}")), &[message]);
    }
}

#[test]
fn a_wrong_spout_is_told_its_place_and_the_cause() {
    let cases = [
        ("{use: file, with: {path: missing.txt}}", "2:38: error: cannot read `missing.txt`: No such file"),
        ("{use: file, with: {path: '*.log'}}", "no file matches `*.log`"),
        ("{use: file, with: {path: '${env:GALE_NOT_SET}'}}", "`GALE_NOT_SET` is not set"),
        ("{use: file, with: {path: in.csv, format: csv}}", "name what to read under `fields`"),
        ("{use: file, with: {path: in.csv, format: csv, fields: {page: strng}}}", "did you mean `string`?"),
        (
            "{use: file, with: {path: in.csv, format: csv, fields: {pages: string}}}",
            "no column `pages` (did you mean `page`?)",
        ),
        ("{use: guests/numbers}", "needs the setting `to` (int)"),
        ("{use: stdin, after: [s]}", "this makes a cycle: s -> s"),
        ("{use: stdin, rate: 0}", "`rate` is tuples a second"),
    ];
    for (spout, message) in cases {
        refused(Project::with_spec(&format!("spouts: {{s: {spout}}}")).write("in.csv", "page,n\n/,1\n"), &[message]);
    }
}

#[test]
fn all_faults_are_reported_at_once_with_their_lines() {
    let project = Project::with_spec(
        "
epoc: 1s
spouts:
  rows: {use: stdin, with: {format: csv, fields: {line: int}}}
bolts:
  split:
    use: examples/split
    inputs: {rows: shuffle}",
    );
    let expected = "\
spec.yaml:2:1: error: unknown key `epoc`; did you mean `epoch`?
    2 | epoc: 1s
      | ^^^^

spec.yaml:8:14: error: `split` reads `line` as string, but `rows` emits it as int
    8 |     inputs: {rows: shuffle}
      |              ^^^^
";
    assert!(refused(&project, &[]).ends_with(expected));
}

#[test]
fn a_wasm_file_that_is_no_gale_component_is_refused() {
    let wasm = |text: &str| wat::parse_str(text).unwrap();
    let cases = [
        (b"hello".to_vec(), "it is not WebAssembly"),
        (Vec::new(), "it is not WebAssembly"),
        (wasm("(module)"), "a core WebAssembly module, not a component"),
        ([wasm("(component)"), vec![1, 99]].concat(), "it is not a valid component"),
        (wasm("(component)"), "does not fit the world `gale:component/bolt`"),
        (wasm(r#"(component (import "other:world/api" (instance (export "f" (func)))))"#), "made for another world"),
    ];
    for (bytes, message) in cases {
        let project = Project::with_spec(&format!("{LINES}\nbolts: {{b: {{use: b.wasm, inputs: {{lines: all}}}}}}"));
        refused(project.write("b.wasm", bytes), &["spec.yaml:3:18: error: cannot use `b.wasm`", message]);
    }
}

#[test]
fn a_setting_that_the_component_rejects_stops_the_run_before_any_output_is_replaced() {
    for (with, message) in
        [("{every: 0}", "`every` must be 1 or more"), ("{times: 300}", "`times` is 300, which does not fit in `u8`")]
    {
        let project = Project::with_spec(&format!(
            "
spouts: {{numbers: {{use: guests/numbers, with: {{to: 1}}}}}}
bolts:
  save: {{use: file, with: {{dir: out, existing: replace}}, inputs: {{numbers: all}}}}
  probe: {{use: guests/probe, with: {with}, inputs: {{numbers: all}}}}"
        ));
        project
            .write("out/part-0-000000.jsonl", "kept")
            .start()
            .wait()
            .expect(2, &["spec.yaml:5:3: error: `probe` cannot start", message]);
        assert_eq!(project.parts("out"), "kept");
    }
}

#[test]
fn a_spec_past_a_limit_is_refused() {
    let aliases: String =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9))).collect();
    let params: String = (1..40).map(|level| format!("  p{level}: ${{p{0}}}${{p{0}}}\n", level - 1)).collect();
    let cases = [
        (format!("a: {}{}", "[".repeat(200), "]".repeat(200)), "nested past the limit of 32 levels"),
        (format!("a:\n{}b", "- ".repeat(100_000)), "nested past the limit of 32 levels"),
        (format!("a0: &a0 x\n{aliases}"), "past the limit of 100000 values"),
        (format!("params:\n  p0: xxxxxxxx\n{params}"), "more than the limit of 16 MiB"),
        ("#".repeat(2 << 20), "past the limit of 1 MiB"),
    ];
    for (spec, message) in cases {
        refused(&Project::with_spec(&spec), &[message]);
    }
}

#[test]
fn a_wrong_command_is_refused() {
    let project = Project::with_spec(&format!("params: {{input: x}}\n{LINES}"));
    project.gale(&["run", "absent.yaml"]).expect(2, &["absent.yaml: error: cannot read the spec"]);
    project.gale(&["run", "spec.yaml", "--set", "inptu=y"]).expect(2, &["did you mean `input`?"]);
    project.gale(&["run", "spec.yaml", "--set", "input"]).expect(2, &["NAME=VALUE"]);
    project.write("spec.yaml", "").gale(&["run", "spec.yaml"]).expect(2, &["needs at least one spout"]);
}

#[test]
fn a_spec_saved_on_windows_is_the_same_spec() {
    let spec = "\u{feff}name: test\r\nspouts:\r\n  lines:\r\n    use: file\r\n    with: {path: spec.yaml}\r\n";
    let ended = Project::new().write("spec.yaml", spec).gale(&["check", "spec.yaml", "--json"]).expect(0, &[]);
    assert_eq!(ended.tuples()[0]["components"]["lines"]["streams"][0]["fields"][0]["name"], "line");
}
