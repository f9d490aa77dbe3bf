//! Going on from a commit, after the spec, the source or the checkpoint has changed.

use std::os::unix::process::CommandExt;

use serde_json::json;

use crate::harness::{
    Ended, Project, assert_running_counts, count_words, genesis, ints, parse_lines, root, sorted, wait_until,
};

fn spec(rate: &str, count: &str, more: &str) -> String {
    format!(
        "
epoch: 10ms
spouts: {{lines: {{use: file, rate: {rate}, with: {{path: '*.txt'}}}}}}
bolts:
  split: {{use: examples/split, inputs: {{lines: shuffle}}}}
  count: {{{count}, inputs: {{split: {{fields: [word]}}}}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{count: global}}}}
  {more}"
    )
}

const COUNT: &str = "use: examples/count";
const TOP: &str = "top: {use: examples/top, inputs: {count: shuffle}}";

/// A word count that was stopped early in its text, and is ready to go on at full speed.
fn interrupted(count: &str, more: &str) -> Project {
    let project = Project::with_spec(&spec("100", count, more));
    let running = project.write("a.txt", genesis().repeat(20)).start();
    wait_until("some is published", || project.parts("out").lines().count() > 300);
    running.signal(libc::SIGTERM);
    running.wait().expect(0, &["stopped after"]);
    project.spec(&spec("1e9", count, more));
    project
}

fn run_with(project: &Project, options: &[&str]) -> Ended {
    project.gale(&[&["run", "spec.yaml"], options].concat())
}

fn assert_counts_text(project: &Project, file: &str) {
    assert_running_counts(&project.tuples("out"), &count_words(&project.read(file)));
}

#[test]
fn a_stopped_run_has_published_all_that_it_counted_and_goes_on_with_more_tasks_and_bolts() {
    let project = interrupted(COUNT, "");
    let so_far = project.tuples("out").len() as i64;
    assert_eq!(ints(&project.state("count", &[]), "count").iter().sum::<i64>(), so_far);

    project
        .spec(&spec("1e9", "use: examples/count, parallelism: 3, tasks: 7", TOP))
        .run()
        .expect(0, &["goes on from epoch"]);
    assert_counts_text(&project, "a.txt");
    assert_eq!(project.state("count", &["God"]), [json!({"word": "God", "count": 81 * 20})]);
    assert_eq!(project.state("top", &[])[0]["leaders"][0], json!(["the", 628 * 20]));
    assert_eq!(project.state("lines", &[])[0]["offset"], genesis().len() * 20);
    project.gale(&["state", "test", "cuont"]).expect(2, &["did you mean `count`?"]);
    project.gale(&["state", "other", "count"]).expect(2, &["there is no state in `.gale/other`"]);
}

#[test]
fn a_finished_run_and_a_fresh_one_start_anew() {
    let project = interrupted(COUNT, "");
    run_with(&project, &["--fresh"]).expect(2, &["holds parts already"]);
    project.run().expect(0, &["goes on from"]);
    for options in [&[][..], &["--fresh"], &["--state", "elsewhere"]] {
        std::fs::remove_dir_all(project.path("out")).unwrap();
        assert!(!run_with(&project, options).expect(0, &[]).stderr.contains("goes on from"));
        assert_counts_text(&project, "a.txt");
    }
    assert_eq!(
        project.gale(&["state", "test", "count", "the", "--state", "elsewhere", "--json"]).tuples()[0]["count"],
        628 * 20
    );
}

#[test]
fn a_second_run_on_the_same_state_is_refused() {
    let project = Project::with_spec(&spec("1", COUNT, ""));
    let _first = project.write("a.txt", genesis()).start();
    wait_until("the first has started", || project.path(".gale/test/commit.json").exists());
    let second = Project::with_spec("spouts: {lines: {use: stdin}}");
    run_with(&second, &["--fresh", "--state", project.path(".gale/test").to_str().unwrap()])
        .expect(2, &["another run is using the state"]);
}

#[test]
fn a_new_version_reads_old_state_by_name_and_an_added_field_starts_null() {
    let project = interrupted(COUNT, "");
    let so_far = project.tuples("out").len();
    project.spec(&spec("1e9", "use: guests/count-next", "")).run();
    assert_counts_text(&project, "a.txt");
    let tuples = project.tuples("out");
    let first = tuples[so_far..].iter().find(|tuple| tuple["word"] == "the").unwrap();
    assert!(first["count"].as_i64().unwrap() > 1 && first["since_upgrade"].is_null(), "{first}");
}

#[test]
fn state_that_would_be_lost_is_refused_unless_it_is_dropped() {
    let project = interrupted("use: guests/count-next", TOP);
    let refused = |count: &str, more: &str, message: &str| {
        project.spec(&spec("1e9", count, more)).start().wait().expect(2, &[message])
    };
    refused(
        COUNT,
        TOP,
        "spec.yaml:6:3: error: `count` cannot go on from the last commit: its saved field `since_upgrade` is gone",
    );
    refused("use: guests/count-next", "", "has state of `top`, which the spec no longer has");
    refused(
        "use: guests/count-next",
        &TOP.replace("inputs", "tasks: 2, inputs"),
        "`tasks` must stay 1; to lose that state, give `--drop-state top`",
    );
    project.spec(&spec("1e9", COUNT, ""));
    run_with(&project, &["--drop-state", "tpo"]).expect(2, &["did you mean `top`?"]);
    run_with(&project, &["--drop-state", "top", "--drop-state", "count.since_upgrade"]).expect(0, &["goes on from"]);
    assert_counts_text(&project, "a.txt");
}

#[test]
fn a_retyped_field_or_key_is_refused() {
    let project = interrupted(COUNT, "");
    let with_count = |count: &str| {
        let numbers = "numbers: {use: guests/numbers, with: {to: 1}}, lines: {use: file, with: {path: a.txt}}";
        project.spec(&format!("spouts: {{{numbers}}}\nbolts: {{count: {{use: guests/stamp, deliver: committed, inputs: {{numbers: {count}}}}}}}"))
    };
    run_with(with_count("{fields: key}"), &["--drop-state", "save"])
        .expect(2, &["`count` was saved as int, and is now float", "--drop-state count.count"]);
    run_with(&project, &["--drop-state", "save", "--drop-state", "count.count"])
        .expect(2, &["the kinds of its key have changed"]);
    run_with(&project, &["--drop-state", "save", "--drop-state", "count"]).expect(0, &[]);
    assert_eq!(project.state("count", &[]).len(), 1);
}

#[test]
fn broadcast_state_is_copied_to_new_tasks_and_a_deleted_key_stays_deleted() {
    let project = Project::new();
    let run_until = |tasks: usize, what: &str, condition: &dyn Fn() -> bool| {
        project.spec(&format!(
            "
epoch: 10ms
spouts:
  rules: {{use: file, with: {{path: rules, format: csv, fields: {{limit: int}}}}}}
  closed: {{use: file, with: {{path: closed, follow: true}}}}
  payments: {{use: file, after: [rules, closed], with: {{path: payments, follow: true, format: csv, fields: {{card: string, amount: int}}}}}}
bolts:
  ledger:
    use: guests/ledger
    tasks: {tasks}
    inputs: {{payments: {{fields: [card]}}, closed: {{fields: [line], port: closures}}, rules: {{grouping: all, port: rules}}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{ledger: global}}}}"
        ));
        let running = project.start();
        wait_until(what, condition);
        running.signal(libc::SIGINT);
        running.wait().expect(0, &[]);
    };
    let payments: String = (0..40).map(|card| format!("card {card},5\n")).collect();
    project.write("rules", "limit\n10\n").write("closed", "").write("payments", format!("card,amount\n{payments}"));
    run_until(1, "all have paid", &|| project.parts("out").lines().count() == 40);
    project.append("closed", "card 3\n").append("payments", "card 4,1\n");
    run_until(1, "one more has paid", &|| project.parts("out").lines().count() == 41);
    project.append("payments", &payments);
    run_until(6, "all have paid again", &|| project.parts("out").lines().count() == 81);
    assert_eq!(
        [3, 4, 5].map(|card| project.state("ledger", &[&format!("card {card}")])[0]["history"].clone()),
        ["+5", "+5+1+5", "+5+5"]
    );
}

#[test]
fn a_source_that_changed_before_its_position_is_refused_and_one_that_changed_after_it_is_not() {
    let project = interrupted(COUNT, "");
    let text = project.read("a.txt");
    for changed in [text.replacen("beginning", "BEGINNING", 1), text[..100].to_owned(), format!("new\n{text}")] {
        project.write("a.txt", changed).start().wait().expect(2, &["`a.txt` has changed within its first", "--fresh"]);
    }
    std::fs::remove_file(project.path("a.txt")).unwrap();
    project.write("b.txt", "other\n").start().wait().expect(2, &["lines of `a.txt`, which is not among the files"]);

    // It is renamed too, and is still the same input.
    project.write("b.txt", format!("{}an end of its own", &text[..text.len() / 2])).run().expect(0, &["goes on from"]);
    assert_counts_text(&project, "b.txt");
}

#[test]
fn a_damaged_checkpoint_is_named_and_the_run_goes_on_once_it_is_put_back() {
    let project = interrupted(COUNT, "");
    let published = project.parts("out");
    for name in project.list(".gale/test").iter().filter(|name| name.ends_with(".gale") || *name == "commit.json") {
        let (file, whole) =
            (format!(".gale/test/{name}"), std::fs::read(project.path(".gale/test").join(name)).unwrap());
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for damaged in [Some(flipped), Some(whole[..whole.len() - 1].to_vec()), Some(Vec::new()), None] {
            match damaged {
                Some(bytes) => _ = project.write(&file, bytes),
                None => std::fs::remove_file(project.path(&file)).unwrap(),
            }
            project.start().wait().expect(1, &["the checkpoint is damaged: `.gale/test/"]);
        }
        project.write(&file, whole);
    }
    assert_eq!(project.parts("out"), published);
    let pointer = project.read(".gale/test/commit.json");
    project
        .write(".gale/test/commit.json", pointer.replace("\"format\":1", "\"format\":2"))
        .start()
        .wait()
        .expect(1, &["of format 2"]);
    project.write(".gale/test/commit.json", pointer).run();
    assert_counts_text(&project, "a.txt");
}

#[test]
fn a_write_that_finds_no_room_stops_the_run_and_loses_nothing() {
    let project = interrupted(COUNT, "");
    // A limit on the size of a file refuses a write part of the way, as a full disk does.
    for (bytes, message) in [(20_000, "cannot write the checkpoint"), (3_000_000, "cannot write to `out`")] {
        let mut command = project.command(&["run", "spec.yaml"]);
        // SAFETY: both calls are safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes });
                Ok(())
            })
        };
        project.spawn(&mut command).wait().expect(1, &[message, "File too large"]);
    }
    project.run();
    assert_counts_text(&project, "a.txt");
}

#[test]
fn after_a_failure_the_same_command_finishes_the_job_once_the_cause_is_mended() {
    let project = Project::new();
    let spec = |mishap: &str| {
        project.spec(&format!(
            "
epoch: 5ms
spouts: {{numbers: {{use: file, rate: 10000, with: {{path: numbers, format: csv, fields: {{n: int}}}}}}}}
bolts:
  probe: {{use: guests/probe, with: {{mishap: {mishap}, every: 4000}}, inputs: {{numbers: shuffle}}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{probe: global}}}}"
        ))
    };
    project.write("numbers", (1..5000).fold("n\n".to_owned(), |text, n| text + &format!("{n}\n")));
    for _ in 0..2 {
        spec("panic").start().wait().expect(1, &["4000 is fatal", r#"{"n":4000}"#]);
    }
    spec("nothing").run().expect(0, &["goes on from"]);
    assert_eq!(
        (ints(&project.tuples("out"), "n"), ints(&project.tuples("out"), "handled")),
        ((1..5000).collect(), (1..5000).collect())
    );
}

#[test]
fn nothing_is_published_before_its_commit_and_much_is_staged_in_little_memory() {
    let project = Project::with_spec(
        "
epoch: 1h
spouts: {numbers: {use: guests/numbers, with: {to: 8000000, linger: true}}}
bolts:
  save: {use: file, with: {dir: out, format: lines, columns: [n]}, inputs: {numbers: global}}",
    );
    project.gale(&["check", "spec.yaml"]).expect(0, &[]);
    let running = project.start();
    let staged_bytes = || {
        project
            .list(".gale/test")
            .iter()
            .filter(|name| name.ends_with(".gale"))
            .filter_map(|name| project.path(".gale/test").join(name).metadata().ok())
            .map(|file| file.len())
            .sum::<u64>()
    };
    wait_until("nearly all is staged", || staged_bytes() > 120_000_000);
    assert!(project.list("out").is_empty() && running.peak_megabytes() < 100, "{} MB", running.peak_megabytes());
    running.signal(libc::SIGINT);
    running.wait().expect(0, &[]);
    let numbers = project.parts("out");
    assert!(numbers.len() > 50_000_000 && numbers.lines().zip(0..).all(|(line, n)| line.parse() == Ok(n)));
    assert!(staged_bytes() < 10_000);
}

/// Numbered lines into a `file` bolt with these settings.
fn copying(project: &Project, rate: &str, with: &str) {
    project.spec(&format!(
        "
epoch: 10ms
spouts: {{rows: {{use: file, rate: {rate}, with: {{path: rows, format: csv, fields: {{a: int, b: int}}}}}}}}
bolts: {{save: {{use: file, with: {{{with}}}, inputs: {{rows: global}}}}}}"
    ));
}

fn interrupted_copy(with: &str, signal: i32) -> Project {
    let project = Project::new();
    copying(
        project.write("rows", (0..50_000).fold("a,b\n".to_owned(), |text, n| text + &format!("{n},-{n}\n"))),
        "2000",
        with,
    );
    let running = project.start();
    wait_until("some is published", || project.parts("out").lines().count() > 100);
    running.signal(signal);
    running.wait();
    project
}

/// The field `a` of each row in a folder, whatever the format and the order of the columns.
fn copied(project: &Project) -> Vec<i64> {
    let read = |name: &String| {
        let text = project.read(&format!("out/{name}"));
        let column = usize::from(text.starts_with("b,a"));
        match name.ends_with("jsonl") {
            true => ints(&parse_lines(&text), "a"),
            false => text.lines().skip(1).map(|line| line.split(',').nth(column).unwrap().parse().unwrap()).collect(),
        }
    };
    project.list("out").iter().flat_map(read).collect()
}

#[test]
fn another_format_or_header_goes_on_in_a_new_part_and_replaces_nothing() {
    for (changed, signal) in [
        ("format: jsonl", libc::SIGINT),
        ("format: csv, columns: [b, a]", libc::SIGKILL),
        ("format: jsonl", libc::SIGKILL),
    ] {
        let project = interrupted_copy("dir: out, existing: replace, format: csv, part-size: 300B", signal);
        copying(&project, "1e9", &format!("dir: out, existing: replace, {changed}"));
        project.run();
        assert!(copied(&project).into_iter().eq(0..50_000), "{changed}");
    }
    let project = interrupted_copy("dir: out, existing: replace", libc::SIGINT);
    run_with(&project, &["--drop-state", "save"]).expect(2, &["only a new run replaces them"]);
}

#[test]
fn parts_that_another_run_wrote_meanwhile_are_left_alone() {
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let project = interrupted_copy("dir: out, existing: append", signal);
        copying(&project, "1e9", "dir: out, existing: append");
        run_with(&project, &["--state", "other"]).expect(0, &[]);
        project.run();
        assert!(sorted(copied(&project)).into_iter().eq((0..100_000).map(|n| n / 2)));
    }
}

#[test]
fn a_project_that_was_copied_after_a_crash_goes_on_in_its_new_place() {
    let (old, new) = (interrupted_copy("dir: out", libc::SIGKILL), Project::new());
    [".gale", "out", "rows"].iter().for_each(|name| new.copy_in(&old.path(name)));
    copying(&new, "1e9", "dir: out");
    new.run();
    assert!(copied(&new).into_iter().eq(0..50_000));
}

#[test]
fn input_that_is_added_while_the_last_commits_are_unfinished_is_read() {
    let project = Project::new();
    let spec = |mishap: &str| {
        project.spec(&format!(
            "
spouts: {{numbers: {{use: file, with: {{path: numbers, format: csv, fields: {{n: int}}}}}}}}
bolts:
  probe: {{use: guests/probe, deliver: committed, with: {{mishap: {mishap}, every: 2}}, inputs: {{numbers: shuffle}}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{probe: global}}}}"
        ))
    };
    spec("panic").write("numbers", "n\n1\n2").start().wait().expect(1, &["2 is fatal"]);
    spec("nothing").append("numbers", "\r\n3\n").run();
    assert_eq!(ints(&project.tuples("out"), "n"), [1, 2, 3]);
}

#[test]
fn a_checkpoint_of_format_1_opens() {
    let project = Project::new();
    project.copy_in(&root().join("tests/fixtures/format-1/."));
    let ended = run_with(&project, &["--state", "state"]).expect(0, &["goes on from"]);
    let counts = count_words(&project.read("text.txt"));
    assert_running_counts(&project.tuples("counts"), &counts);
    assert_eq!(ended.tuples(), [json!({"rank": 1, "word": "the", "count": counts["the"]})]);
}
