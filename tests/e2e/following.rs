//! `follow: true`.

use std::fs;

use crate::harness::{Project, Running, sorted, wait_until};

fn following(path: &str) -> Project {
    Project::with_spec(&format!(
        "
epoch: 10ms
spouts: {{log: {{use: file, with: {{path: '{path}', follow: true}}}}}}
bolts: {{save: {{use: file, with: {{dir: out, format: lines}}, inputs: {{log: global}}}}}}"
    ))
}

/// Waits for as many lines as `expected` has, which they must then be, in any order.
#[track_caller]
fn expect_lines(project: &Project, expected: &str) {
    let count = expected.split(' ').count();
    wait_until(expected, || project.parts("out").matches('\n').count() >= count);
    assert_eq!(sorted(project.parts("out").lines().collect()), sorted(expected.split(' ').collect()));
}

fn kill(running: Running<'_>) {
    running.signal(libc::SIGKILL);
    assert_eq!(running.wait().status, None);
}

#[test]
fn half_a_line_is_emitted_whole_later_even_across_a_crash() {
    let project = following("app.log");
    let running = project.write("app.log", "one\r\ntw").start();
    expect_lines(&project, "one");
    project.append("app.log", "o\r\nthree\r");
    expect_lines(&project, "one two");
    kill(running);
    let _running = project.append("app.log", "\nfour\n").start();
    expect_lines(&project, "one two three four");
}

#[test]
fn new_content_under_the_same_name_is_read_from_its_start_once() {
    let project = following("app.log");
    let running = project.start();
    wait_until("it says that it waits", || project.read("stderr").contains("waiting for it"));
    project.write("app.log", "a1\na2\n");
    expect_lines(&project, "a1 a2");
    project.write("app.log", "b1\n");
    expect_lines(&project, "a1 a2 b1");
    // It is truncated and grows past its old size, perhaps before Gale looks again.
    project.write("app.log", "c1\nc2\nc3\n");
    expect_lines(&project, "a1 a2 b1 c1 c2 c3");
    fs::remove_file(project.path("app.log")).unwrap();
    project.write("app.log", "c1\n");
    expect_lines(&project, "a1 a2 b1 c1 c2 c3 c1");

    kill(running);
    fs::remove_file(project.path("app.log")).unwrap();
    let _running = project.write("app.log", "d1\nd2\nd3\nd4\n").start();
    expect_lines(&project, "a1 a2 b1 c1 c2 c3 c1 d1 d2 d3 d4");
}

#[test]
fn a_rotated_file_is_read_to_its_end_whether_or_not_the_path_matches_it() {
    for path in ["app.log", "app.log*"] {
        let project = following(path);
        let rotate = |to: &str| fs::rename(project.path("app.log"), project.path(to)).unwrap();
        let running = project.write("app.log", "a1\n").start();
        expect_lines(&project, "a1");
        rotate("app.log.1");
        project.append("app.log.1", "a2\n").write("app.log", "b1\n");
        expect_lines(&project, "a1 a2 b1");

        kill(running);
        project.append("app.log", "b2\n");
        rotate("app.log.2");
        // A file's time is only as fine as the kernel's tick.
        std::thread::sleep(std::time::Duration::from_millis(30));
        project.write("app.log", "c1\n");
        rotate("app.log.3");
        let _running = project.write("app.log", "d1\n").start();
        expect_lines(&project, "a1 a2 b1 b2 c1 d1");
    }
}

#[test]
fn a_file_that_was_copied_and_truncated_meanwhile_goes_on_in_its_copy() {
    let project = following("*.log");
    let running = project.write("app.log", "a1\n").start();
    expect_lines(&project, "a1");
    kill(running);
    let _running = project.write("app.log.1", "a1\na2\n").write("app.log", "b1\nb2\n").start();
    expect_lines(&project, "a1 a2 b1 b2");
}

#[test]
fn a_deleted_file_is_let_go_with_its_last_half_line_and_the_topology_runs_on() {
    let project = following("*.log");
    let running = project.write("a.log", "a1\na2").start();
    expect_lines(&project, "a1");
    fs::remove_file(project.path("a.log")).unwrap();
    expect_lines(&project, "a1 a2");
    project.write("b.log", "b1\n");
    expect_lines(&project, "a1 a2 b1");
    running.signal(libc::SIGINT);
    running.wait().expect(0, &["stopped"]);
    assert_eq!(project.state("log", &[]).iter().map(|split| split["file"].clone()).collect::<Vec<_>>(), ["b.log"]);
}

#[test]
fn an_edit_before_the_position_is_refused() {
    let (project, lines) = (following("app.log"), "line\n".repeat(1000));
    let running = project.write("app.log", format!("{lines}old\n")).start();
    wait_until("all is published", || project.parts("out").ends_with("old\n"));
    kill(running);
    project
        .write("app.log", format!("{lines}new\n"))
        .start()
        .wait()
        .expect(2, &["`app.log` has changed within its first 1001 lines"]);
}

#[test]
fn a_part_that_is_moved_away_is_followed_by_a_new_one() {
    let project = following("app.log");
    let _running = project.write("app.log", "one\n").start();
    expect_lines(&project, "one");
    // The part is held open until the epoch after its last tuple is committed.
    wait_until("the place is committed", || {
        project.read(".gale/test/commit.json").contains("manifest\":{")
            && project.list(".gale/test").iter().filter(|name| name.ends_with(".gale")).count() == 1
    });
    fs::rename(project.path("out/part-0-000000.txt"), project.path("taken")).unwrap();
    project.append("app.log", "two\n");
    expect_lines(&project, "two");
    assert_eq!(project.list("out"), ["part-0-000001.txt"]);
}

#[test]
fn what_is_truncated_before_it_is_read_is_reported_and_leaves_no_cut_line() {
    let project = Project::with_spec(
        "
epoch: 10ms
spouts: {log: {use: file, with: {path: app.log, follow: true}}}
bolts:
  slow: {use: guests/dawdle, inputs: {log: global}}
  save: {use: file, with: {dir: out, format: lines}, inputs: {log: global}}",
    );
    project.write("app.log", format!("{}\n", "x".repeat(999)).repeat(50_000));
    let _running = project.start();
    wait_until("it reads", || !project.parts("out").is_empty());
    project.write("app.log", "new\n");
    wait_until("the new content is through", || project.parts("out").ends_with("new\n"));
    assert!(project.read("stderr").contains("bytes still unread, which are lost"));
    assert!(project.parts("out").lines().all(|line| line.len() == 999 || line == "new"));
}

#[test]
fn files_are_found_while_the_spout_is_held_back() {
    let project = Project::with_spec(
        "
spouts: {log: {use: file, with: {path: app.log, follow: true}}}
bolts: {show: {use: stdout, with: {format: lines}, inputs: {log: global}}}",
    );
    project.write("app.log", "a line\n".repeat(2_000_000));
    // Nothing reads the pipe yet, so the bolt is stuck and the spout runs out of credit.
    let mut running = project.spawn(project.command(&["run", "spec.yaml"]).stdout(std::process::Stdio::piped()));
    let descriptors = format!("/proc/{}/fd", running.child.0.id());
    let is_open = || {
        fs::read_dir(&descriptors)
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.path().read_link().ok())
            .any(|file| file.ends_with("app.log"))
    };
    wait_until("the first is open", is_open);
    std::thread::sleep(std::time::Duration::from_millis(300));
    fs::rename(project.path("app.log"), project.path("old.1")).unwrap();
    project.write("app.log", "the middle file\n");
    wait_until("the second is open", is_open);
    fs::rename(project.path("app.log"), project.path("old.2")).unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(running.child.0.stdout.take().unwrap()));
    assert!(lines.any(|line| line.unwrap() == "the middle file"));
}
