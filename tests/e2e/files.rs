//! The built-ins that read and write. `gale-builtins` tests the spellings of each format.

use serde_json::json;

use crate::harness::{Project, ints};

fn copy(from: &str, to: &str) -> Project {
    Project::with_spec(&format!(
        "spouts: {{in: {{use: file, with: {{{from}}}}}}}\nbolts: {{out: {{{to}, inputs: {{in: global}}}}}}"
    ))
}

#[test]
fn a_glob_reads_its_files_in_the_order_of_their_names() {
    let project = copy("path: 'logs/*.txt'", "use: stdout, with: {format: lines}");
    project
        .write("logs/b.txt", "3\n\n4")
        .write("logs/a.txt", "\u{feff}1\r\n2\r\n")
        .write("logs/c.log", "no")
        .write("logs/.hidden.txt", "no");
    assert_eq!(project.write("logs/empty.txt", "").run().stdout, "1\n2\n3\n\n4\n");

    let project = copy("path: 'logs/**'", "use: stdout, with: {format: lines}");
    assert_eq!(project.write("logs/deep/a", "yes").write("logs/.git/a", "no").run().stdout, "yes\n");
}

#[test]
fn replace_deletes_nothing_that_is_read_and_nothing_if_the_run_is_refused() {
    let project = copy("path: 'out/*'", "use: file, with: {dir: out, existing: replace}");
    project.write("out/part-0-000000.jsonl", "kept").start().wait().expect(2, &["`in` reads the parts in this folder"]);
    project.write("taken", "").spec(
        "
spouts: {in: {use: stdin}}
bolts:
  first: {use: file, with: {dir: out, existing: replace}, inputs: {in: global}}
  second: {use: file, with: {dir: taken/out}, inputs: {in: global}}",
    );
    project.start().wait().expect(2, &["cannot write to `taken/out`"]);
    assert_eq!(project.parts("out"), "kept");
}

#[test]
fn nested_fields_are_read_and_columns_choose_and_rename() {
    let fields =
        "fields: {uid: {from: user.id, kind: int}, tag: {from: tags.1, kind: string}, at: time-ms, user: json}";
    let project = copy(
        &format!("path: in, format: jsonl, {fields}"),
        "use: stdout, with: {format: csv, columns: {when: at, who: uid, tag: tag, all: user}}",
    );
    project.write("in", "{\"user\": {\"id\": 7}, \"tags\": [\"a\", \"b,c\"], \"at\": 1500}\n{\"user\": 3}\n");
    assert_eq!(project.run().stdout, "when,who,tag,all\n1970-01-01T00:00:01.5Z,7,\"b,c\",\"{\"\"id\"\": 7}\"\n,,,3\n");
}

#[test]
fn awkward_text_survives_csv_and_is_no_formula_there() {
    let texts = json!(["", null, " ", "a,b", "\"", "two\r\nlines", "=1+1", "'=1", "@cmd", "-5", "-x", "'plain", "風;"]);
    let rows: Vec<_> =
        texts.as_array().unwrap().iter().enumerate().map(|(n, text)| json!({"n": n, "text": text})).collect();
    let there =
        copy("path: in, format: jsonl, fields: {n: int, text: string}", "use: file, with: {dir: out, format: csv}");
    there.write("in", rows.iter().map(|row| format!("{row}\n")).collect::<String>()).run();
    let csv = there.parts("out");
    assert!(csv.contains("\n6,'=1+1\n") && csv.contains("\n8,'@cmd\n9,-5\n10,'-x\n"), "{csv}");
    let back = copy("path: in, format: csv, fields: {n: int, text: string}", "use: stdout, with: {format: jsonl}");
    assert_eq!(back.write("in", csv).run().tuples(), rows);
}

#[test]
fn a_table_shows_control_characters_rather_than_obeying_them() {
    let project = copy("path: in", "use: stdout");
    assert_eq!(project.write("in", "\x1b[2Jred\n").run().stdout, "line\n\\u{1b}[2Jred\n");
}

#[test]
fn a_line_that_does_not_parse_is_named_by_file_and_number() {
    let project = copy("path: in.txt", "use: discard");
    project.write("in.txt", b"fine\n\xff!\nfine\n").start().wait().expect(1, &["in.txt:2: the line is not UTF-8"]);
    project.spec("spouts: {in: {use: file, with: {path: in.txt}}}\nbolts: {out: {use: stdout, with: {format: jsonl}, inputs: {in.errors: global}}}");
    assert_eq!(
        project.run().tuples(),
        [
            json!({"error": "the line is not UTF-8", "component": "in", "tuple": null, "raw": "/yE=", "origin": "in.txt:2"})
        ]
    );
}

#[test]
fn a_folder_with_parts_is_refused_appended_to_or_replaced() {
    let project = Project::new();
    let run = |existing: &str, line: &str| {
        project.spec(&format!("spouts: {{in: {{use: file, with: {{path: in}}}}}}\nbolts: {{out: {{use: file, with: {{dir: out, format: lines, {existing}}}, inputs: {{in: all}}}}}}"));
        project.write("in", line).start().wait()
    };
    project.write("out/notes.txt", "mine");
    run("", "one").expect(0, &[]);
    run("", "two").expect(2, &["spec.yaml:3:9", "holds parts already"]);
    run("existing: append", "three").expect(0, &[]);
    assert_eq!(project.list("out"), ["notes.txt", "part-0-000000.txt", "part-0-000001.txt"]);
    assert_eq!(project.parts("out"), "one\nthree\n");
    run("existing: replace", "four").expect(0, &[]);
    assert_eq!((project.parts("out"), project.read("out/notes.txt")), ("four\n".to_owned(), "mine".to_owned()));
}

#[test]
fn parts_roll_by_size_and_their_names_sort_in_the_order_of_writing() {
    let project = Project::with_spec(
        "
spouts: {numbers: {use: guests/numbers, with: {to: 200000}}}
bolts: {save: {use: file, with: {dir: out, part-size: 100KiB}, inputs: {numbers: global}}}",
    );
    project.run();
    assert!(project.list("out").len() > 10);
    assert_eq!(ints(&project.tuples("out"), "n"), (0..200_000).collect::<Vec<_>>());
}
