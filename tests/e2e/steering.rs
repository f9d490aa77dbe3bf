//! The commands that reach a `gale run`.

use serde_json::{Value, json};

use crate::harness::{Project, ints, wait_until};

const SPEC: &str = "
epoch: 20ms
spouts: {numbers: {use: guests/numbers, rate: 5000, with: {to: 1000000000}}}
bolts:
  probe: {use: guests/probe, inputs: {numbers: shuffle}}
  save: {use: file, with: {dir: out}, inputs: {probe: shuffle}}";

#[test]
fn a_run_is_listed_paused_and_killed_and_goes_on_from_there() {
    let project = Project::with_spec(SPEC);
    // Longer than a socket's path may be.
    let state = "long-".repeat(30);
    let gale = |arguments: &[&str]| project.beside(&[arguments, &["--state", &state]].concat());
    let status = || gale(&["status", "test", "--json"]).tuples().pop().unwrap_or(Value::Null);
    let published = || project.parts("out").lines().count();
    for _ in 0..2 {
        let (before, running) =
            (published(), project.spawn(&mut project.command(&["run", "spec.yaml", "--state", &state])));
        wait_until("it publishes", || published() > before);
        assert_eq!(
            (&status()["status"], &status()["workers"][0]["pid"]),
            (&json!("active"), &json!(running.child.0.id()))
        );
        assert!(gale(&["list"]).stdout.contains("test  active"));
        gale(&["status", "tset"]).expect(2, &["did you mean `test`?"]);

        gale(&["deactivate", "test"]).expect(0, &[]);
        let paused = published();
        std::thread::sleep(std::time::Duration::from_millis(100));
        assert_eq!(
            (&status()["status"], &status()["components"]["save"]["received"], published()),
            (&json!("inactive"), &json!(paused), paused)
        );
        gale(&["activate", "test"]).expect(0, &[]);
        wait_until("it goes on", || published() > paused);
        gale(&["kill", "test"]).expect(0, &[]);
        running.wait().expect(0, &["stopped after"]);
    }
    assert!(ints(&project.tuples("out"), "handled").into_iter().eq(1..=published() as i64));
    gale(&["kill", "test"]).expect(2, &["no `gale run` of `test`"]);
    gale(&["kill", "test", "--purge"]).expect(0, &[]);
    gale(&["state", "test", "probe"]).expect(2, &["has committed nothing"]);
}

#[test]
fn a_run_that_cannot_drain_is_killed_when_its_time_is_up() {
    let project = Project::with_spec(
        &SPEC.replace("probe, inputs", "probe, with: {mishap: sleep, every: 1000}, limits: {call: 1h}, inputs"),
    );
    let running = project.start();
    wait_until("it runs", || {
        project.beside(&["list", "--json"]).tuples()[0][0]["components"]["numbers"]["emitted"].as_u64() > Some(0)
    });
    project.beside(&["kill", "test", "-w", "0.1", "--purge"]).expect(0, &[]);
    running.wait().expect(0, &["stopped after"]);
    assert_eq!(project.beside(&["list", "--json"]).tuples(), [json!([])]);
}
