//! A key's timers, and `ttl`.

use serde_json::{Value, json};

use crate::harness::{Project, ints, root, sorted, wait_until};

fn spec(follow: bool, alarm: &str) -> String {
    format!(
        "epoch: 10ms
spouts:
  in: {{use: file, time: {{field: at, idle: 1h}}, with: {{path: in.csv, follow: {follow}, format: csv, fields: {{at: time-ms, key: string, wish: string, millis: int}}}}}}
bolts:
  alarm: {{use: guests/alarm, parallelism: 2, inputs: {{in: {{fields: [key]}}}}, {alarm}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{alarm: global}}}}"
    )
}

fn project(follow: bool, alarm: &str, orders: &str) -> Project {
    let project = Project::with_spec(&spec(follow, alarm));
    project.write("in.csv", format!("at,key,wish,millis\n{orders}"));
    project
}

/// Waits for so many, and gives each as its key, what it was, and the seconds of its time if that is in 1970.
fn told(project: &Project, count: usize) -> Vec<String> {
    wait_until("it is told", || project.parts("out").matches('\n').count() >= count);
    let text = |row: &Value, name: &str| row[name].as_str().unwrap().to_owned();
    let seconds = |time: String| time.strip_prefix("1970-01-01T00:00:").unwrap_or_default().replace('Z', "");
    sorted(
        project
            .tuples("out")
            .iter()
            .map(|row| format!("{} {} {}", text(row, "key"), text(row, "what"), seconds(text(row, "time"))))
            .collect(),
    )
}

#[test]
fn a_timer_fires_once_at_the_time_that_was_set_last() {
    let project = project(
        true,
        "",
        "0,a,timer,5000\n0,a,timer,2000\n0,b,timer,1000\n0,b,timer,3000\n0,c,timer,1000\n0,c,cancel,\n0,d,timer,4001\n4000,e,timer,9000\n",
    );
    let _running = project.start();
    assert_eq!(told(&project, 2), ["a timer 02", "b timer 03"]);
    project.append("in.csv", "6000,e,note,\n");
    assert_eq!(told(&project, 4), ["a timer 02", "b timer 03", "d timer 04.001", "e note 06"]);
    let note = project.tuples("out").into_iter().find(|row| row["what"] == "note").unwrap();
    assert_eq!(note["watermark"], "1970-01-01T00:00:04Z");
}

#[test]
fn timers_outlive_a_crash_a_swap_and_a_rebalance() {
    let keys = || (0..50).map(|key| format!("k{key:02}"));
    let orders: String = keys().map(|key| format!("0,{key},timer,9000\n0,{key},clock,3600000\n")).collect();
    let project = project(true, "", &orders);
    let running = project.start();
    wait_until("they are committed", || {
        project.beside(&["state", "test", "alarm", "--json"]).stdout.matches(r#""orders":2"#).count() == 50
    });
    drop(running);
    let running = project.start();
    wait_until("it runs", || project.status()["status"] == "active");
    project
        .spec(&spec(true, "with: {label: second}"))
        .beside(&["submit", "spec.yaml", "--probation", "0s"])
        .expect(0, &[]);
    project.beside(&["rebalance", "test", "-e", "alarm=5"]).expect(0, &[]);
    project.append("in.csv", "9000,z,cancel,\n");
    assert_eq!(told(&project, 50), keys().map(|key| format!("{key} timer 09")).collect::<Vec<_>>());
    assert!(project.tuples("out").iter().all(|row| row["label"] == "second"));

    drop(running);
    project.spec(&spec(false, "")).run();
    assert_eq!(
        told(&project, 100).iter().filter(|line| line.contains("clock")).count(),
        50,
        "the end fires those that are left"
    );
}

#[test]
fn a_timer_on_the_clock_needs_no_input_and_leaves_room_for_tuples_and_commits() {
    let project = project(true, "with: {repeat: 0}", "0,a,clock,100\n");
    let _running = project.start();
    wait_until("it repeats", || project.parts("out").matches("clock").count() > 3);
    project.append("in.csv", "0,a,note,\n");
    wait_until("a tuple gets through", || project.parts("out").contains("note"));
}

#[test]
fn a_timer_that_repeats_ends_with_the_input() {
    let project = project(false, "with: {repeat: 1000}", "0,a,timer,1000\n0,a,clock,3600000\n3500,a,note,\n");
    project.run();
    assert_eq!(told(&project, 0), ["a clock ", "a note 03.5", "a timer 01", "a timer 02", "a timer 03", "a timer 04"]);
}

#[test]
fn a_timer_that_repeats_fires_as_often_at_any_size_and_through_any_restart() {
    let orders: String = (0..20).map(|key| format!("{},k{key},timer,1000\n", key * 1000)).collect();
    for size in ["parallelism: 1", "parallelism: 8"] {
        let spec = |follow| {
            spec(follow, "with: {repeat: 1000}").replace("parallelism: 2", size).replace("idle: 1h", "lag: 1h")
        };
        let project = project(false, "", &orders);
        project.spec(&spec(false)).run();
        assert_eq!(told(&project, 0).len(), (1..=20).sum::<usize>());
    }

    let project = project(true, "", "0,a,timer,3600000\n");
    project.spec(&spec(true, "with: {repeat: 3600000}").replace("idle: 1h", "idle: 50ms"));
    for _ in 0..3 {
        let _running = project.start();
        wait_until("it is quiet", || project.status()["components"]["alarm"]["watermark"].is_string());
        std::thread::sleep(std::time::Duration::from_millis(400));
        assert_eq!(told(&project, 1).len(), 1);
    }
}

#[test]
fn a_timer_that_fails_or_stands_still_fails_alone() {
    project(false, "", "0,bad,timer,1\n")
        .start()
        .wait()
        .expect(1, &["failed on a timer: a bad key", r#"key: {"key":"bad"}"#]);
    project(false, "with: {repeat: 0}", "0,a,timer,1\n")
        .start()
        .wait()
        .expect(1, &["no later than the one that had just come"]);

    let project = project(false, "", "0,bad,timer,1000\n0,good,timer,1000\n");
    project.append("spec.yaml", "  e: {use: file, with: {dir: e}, inputs: {alarm.errors: global}}\n").run();
    assert_eq!(
        (told(&project, 0), &project.tuples("e")[0]["tuple"]),
        (vec!["good timer 01".to_owned()], &json!({"key": "bad"}))
    );
}

#[test]
fn state_goes_after_its_ttl_which_can_be_added_and_taken_away() {
    let project = project(true, "", "0,a,note,\n0,a,timer,1000\n");
    let keys = || project.status()["components"]["alarm"]["keys"].clone();
    let submit = |alarm| drop(project.spec(&spec(true, alarm)).beside(&["submit", "spec.yaml"]).expect(0, &[]));
    let running = project.start();
    wait_until("it has a key", || keys() == 1);
    submit("ttl: 1h");
    project.append("in.csv", "0,a,note,\n");
    told(&project, 2);
    submit("");
    submit("ttl: 1h");
    assert_eq!(keys(), 1);

    drop(running);
    let _running = project.spec(&spec(true, "ttl: 300ms")).start();
    wait_until("it is gone", || keys() == 0 && project.beside(&["state", "test", "alarm", "--json"]).stdout.is_empty());
    project.append("in.csv", "5000,a,note,\n");
    assert_eq!(told(&project, 3), ["a note 00", "a note 00", "a note 05"]);
    assert_eq!(ints(&project.tuples("out"), "orders"), [1, 3, 1]);
}

#[test]
fn the_examples_find_what_is_in_their_data() {
    let rows = |name: &str, columns: &[usize]| {
        let (project, spec) = (Project::new(), root().join(format!("specs/{name}.yaml")));
        let out = format!("out={}", project.path("out").display());
        let set =
            if std::fs::read_to_string(&spec).unwrap().contains("${out}") { vec!["--set", &out] } else { Vec::new() };
        let ended = project.gale(&[&["run", spec.to_str().unwrap()], &set[..]].concat()).expect(0, &[]);
        let cells = |line: &str| {
            line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).map(str::to_owned).collect::<Vec<_>>()
        };
        let chosen =
            |cells: Vec<String>| columns.iter().map(|column| cells[*column].as_str()).collect::<Vec<_>>().join(" ");
        ended.stdout.lines().skip(1).map(cells).map(chosen).collect::<Vec<_>>()
    };
    let total = |rows: Vec<String>| rows.iter().map(|count| count.parse::<usize>().unwrap()).sum::<usize>();
    assert_eq!((total(rows("status-codes", &[2])), total(rows("sessions", &[3]))), (199, 199));
    assert_eq!(
        sorted(rows("fraud", &[0, 1])),
        ["card testing card-07", "large spend card-03", "many countries card-12"]
    );
    assert_eq!(sorted(rows("silent-devices", &[0])), ["pump-1", "pump-2", "pump-2", "valve-1", "valve-1", "valve-2"]);
    let mut leaders = rows("trending", &[1, 2]);
    leaders.retain(|row| row.starts_with("1 "));
    leaders.dedup();
    assert_eq!(leaders, ["1 fog", "1 ferry", "1 storm"]);
}
