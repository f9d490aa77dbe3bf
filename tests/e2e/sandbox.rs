//! `allow`, and results that break the contract.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::harness::Project;

/// What came of each line: its result, or the cause of its failure.
fn reach(project: &Project, allow: &str, lines: &[&str]) -> (Vec<String>, Vec<String>) {
    project.write("orders", lines.join("\n")).spec(&format!(
        "
spouts: {{orders: {{use: file, with: {{path: orders}}}}}}
bolts:
  reach: {{use: guests/reach, allow: {{{allow}}}, inputs: {{orders: shuffle}}}}
  show: {{use: stdout, with: {{format: jsonl}}, inputs: {{reach: global, reach.errors: global}}}}"
    ));
    let tuples = project
        .spawn(project.command(&["run", "spec.yaml"]).env("SHOWN", "yes").env("HIDDEN", "no"))
        .wait()
        .expect(0, &[])
        .tuples();
    let texts = |field: &str| tuples.iter().filter_map(|tuple| Some(tuple[field].as_str()?.to_owned())).collect();
    (texts("line"), texts("error"))
}

/// A web server on loopback, its address, and how many connections it has had.
fn server() -> (String, Arc<AtomicUsize>) {
    let (listener, connections) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (address, counted) = (listener.local_addr().unwrap().to_string(), connections.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            counted.fetch_add(1, SeqCst);
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello");
        }
    });
    (address, connections)
}

#[test]
fn everything_is_denied_by_default_with_the_key_that_would_allow_it() {
    let (project, (address, connections)) = (Project::new(), server());
    let cases = [
        ("read orders".to_owned(), "`allow.read`"),
        ("append new".to_owned(), "`allow.write`"),
        ("env SHOWN".to_owned(), "`allow.env`"),
        (format!("connect {address}"), "`allow.http`"),
        (format!("get {address}"), "`allow.http`"),
    ];
    for (order, key) in cases {
        let (results, errors) = reach(&project, "", &[&order]);
        assert!(results.is_empty() && errors[0].contains(key), "{order}: {errors:?}");
    }
    assert!(connections.load(SeqCst) == 0 && !project.path("new").exists());
}

#[test]
fn just_what_is_listed_is_allowed() {
    let (project, (allowed, _), (other, connections)) = (Project::new(), server(), server());
    project.write("data/a", "inside").write("private", "outside").write("logs/log", "");
    let allow = format!("read: [data], write: [logs], env: [SHOWN], http: ['{allowed}']");
    let (results, errors) =
        reach(&project, &allow, &["read data/a", "append logs/log", "env SHOWN", &format!("get {allowed}")]);
    assert!(results == ["inside", "1", "yes", "hello"] && errors.is_empty(), "{results:?} {errors:?}");

    let denied = [
        "append data/a",
        "read private",
        "read data/../private",
        "env HIDDEN",
        &format!("get {other}"),
        &format!("connect {allowed}"),
    ];
    let (results, errors) = reach(&project, &allow, &denied);
    assert!(results.is_empty() && errors.len() == denied.len(), "{results:?}");
    assert!(connections.load(SeqCst) == 0 && project.read("data/a") == "inside");
}

#[test]
fn the_search_for_a_crashing_tuple_repeats_no_side_effect() {
    let project = Project::new();
    let orders: Vec<&str> = (0..200).map(|n| if n % 50 == 49 { "crash" } else { "append logs/log" }).collect();
    assert_eq!(reach(project.write("logs/log", ""), "write: [logs]", &orders).1.len(), 4);
    assert_eq!(project.read("logs/log").len(), 196);
}

#[test]
fn a_result_that_breaks_the_contract_fails_its_tuple_and_no_other() {
    let project = Project::with_spec(
        "
spouts: {numbers: {use: guests/numbers, with: {to: 17}}}
bolts:
  forger: {use: guests/forger, keep: [n], inputs: {numbers: shuffle}}
  save: {use: file, with: {dir: out, format: csv}, inputs: {forger: global}}
  failed: {use: file, with: {dir: failed}, inputs: {forger.errors: global}}",
    );
    project.run();
    assert_eq!(project.parts("out"), "text,json,n\né,{},0\né,[],0\né,{},16\né,[],16\n");
    let errors = project.tuples("failed");
    assert_eq!(
        errors.iter().map(|error| error["tuple"]["n"].as_i64().unwrap()).collect::<Vec<_>>(),
        (1..=15).collect::<Vec<_>>()
    );
    assert!(errors.iter().all(|error| error["error"].as_str().unwrap().starts_with("its result is not valid")));
}
