//! `hosts`, and what differs from one host to the next: files and variables.

use serde_json::json;

use crate::harness::{sorted, wait_until};
use crate::rig::{Rig, supervisors, workers};

/// Gives a host a folder of its own in the place of `folder`, and returns where the tests find it.
pub fn set_apart(rig: &mut Rig, host: &str, folder: &str) -> String {
    let own = format!("{host}-{}", folder.replace('/', "-"));
    [&own, folder].iter().for_each(|name| std::fs::create_dir_all(rig.project.path(name)).unwrap());
    let script = format!(r#"mount --bind {own} {folder} && exec "$@""#);
    let entry = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", &script, "sh"];
    rig.entries.insert(host.to_owned(), entry.map(str::to_owned).into());
    own
}

fn lines(rig: &Rig, dir: &str) -> Vec<String> {
    sorted(rig.project.parts(dir).lines().map(str::to_owned).collect())
}

#[test]
fn a_path_that_is_not_the_same_on_every_host_is_refused() {
    let mut rig = Rig::bare();
    set_apart(&mut rig, "b", "local");
    let rig = rig.started(&["a", "b"]);
    let text = "same start\n".repeat(1000);
    rig.project
        .write("local/in.txt", text.clone() + "a\n")
        .write("b-local/in.txt", text.clone() + "b\n")
        .write("local/only-a.txt", "a\n");
    let submit = |spout: &str, bolt: &str| {
        let bolts = format!("bolts:\n  save: {{use: file, inputs: {{lines: shuffle}}, {bolt}}}");
        rig.project.spec(&format!("workers: 2\nspouts:\n  lines: {{use: file, {spout}}}\n{bolts}"));
        rig.gale(&["submit", "spec.yaml", "--fresh"])
    };
    let shared = "with: {dir: out, format: lines, existing: replace}";
    let differs = "is not the same on `b` as on `a`";
    submit("with: {path: local/in.txt}", shared).expect(2, &["spec.yaml:4:35", differs, "`hosts: [a]`"]);
    submit("with: {path: local/only-a.txt}", shared).expect(2, &["on `b`: cannot read"]);
    submit("with: {path: 'local/*.log', follow: true}", shared).expect(2, &[differs]);
    submit("with: {path: local/in.txt}, hosts: [b]", "with: {dir: local/new/out}")
        .expect(2, &["spec.yaml:6:", differs]);
    assert!(!rig.project.path("out").exists() && rig.gale(&["list", "--json"]).tuples() == [json!([])]);
    wait_until("no marker is left", || rig.project.list("local") == ["in.txt", "only-a.txt"]);

    submit("with: {path: local/in.txt}, hosts: [b]", shared).expect(0, &[]);
    rig.until_status("finished");
    assert_eq!(rig.project.parts("out"), text.clone() + "b\n");
    // A copy is as good as the file.
    rig.project.write("b-local/in.txt", text.clone() + "a\n");
    submit("with: {path: local/in.txt}", shared).expect(0, &[]);
    rig.until_status("finished");
    assert_eq!(rig.project.parts("out"), text + "a\n");
}

#[test]
fn a_supervisor_that_joins_later_with_other_files_is_not_used() {
    let mut rig = Rig::new(&[]);
    rig.supervisor("a", 1);
    let feed = crate::feed::Feed::start(&rig.project, 10);
    rig.submit(&crate::feed::spec(2));
    set_apart(&mut rig, "b", "out");
    rig.supervisor("b", 1);
    let status = rig.until("it says why", |status| status["notes"].to_string().contains("`b` cannot run it"));
    assert_eq!(supervisors(&status), ["a"]);
    rig.supervisor("c", 1);
    rig.until_on(&["a", "c"]);
    feed.verify(&rig);
}

#[test]
fn each_host_reads_its_own_files_and_the_rest_go_on_while_one_is_away() {
    let mut rig = Rig::bare();
    let own = ["a", "b", "c"].map(|host| set_apart(&mut rig, host, "logs") + "/app.log");
    let mut rig = rig.started(&["a", "b"]);
    own.iter().zip(["a1\n", "b1\n", "c1\n"]).for_each(|(log, line)| _ = rig.project.write(log, line));
    rig.submit(
        "
epoch: 50ms
spouts: {lines: {use: file, with: {path: logs/app.log, follow: true}, hosts: each}}
bolts: {save: {use: file, with: {dir: out, format: lines}, hosts: [a], inputs: {lines: shuffle}}}",
    );
    let has = |rig: &Rig, wanted: &[&str]| wait_until(&format!("{wanted:?} are out"), || lines(rig, "out") == wanted);
    has(&rig, &["a1", "b1"]);
    rig.supervisor("c", 1);
    has(&rig, &["a1", "b1", "c1"]);
    let status = rig.until_on(&["a", "b", "c"]);
    assert!(
        status["components"]["lines"]["tasks"] == 3
            && workers(&status).iter().all(|worker| worker["executors"]["lines"] == 1)
    );

    rig.kill_host("b");
    own.iter().zip(["a2\n", "b2\n", "c2\n"]).for_each(|(log, line)| _ = rig.project.append(log, line));
    has(&rig, &["a1", "a2", "b1", "c1", "c2"]);
    assert_eq!(rig.status()["notes"], json!(["a task of `lines` waits for a free slot on `b`"]));
    rig.supervisor("b", 1);
    has(&rig, &["a1", "a2", "b1", "b2", "c1", "c2"]);
}

#[test]
fn each_host_writes_its_own_folder() {
    let mut rig = Rig::bare();
    let own = ["a", "b"].map(|host| set_apart(&mut rig, host, "local") + "/out");
    let rig = rig.started(&["a", "b"]);
    rig.submit(
        "
spouts: {numbers: {use: guests/numbers, with: {to: 10}}}
bolts: {save: {use: file, with: {dir: local/out, format: lines, columns: [n]}, hosts: each, inputs: {numbers: all}}}",
    );
    rig.until_status("finished");
    assert!(own.iter().all(|dir| rig.project.parts(dir) == "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n"));
}

#[test]
fn a_secret_is_read_where_its_component_runs_and_is_never_stored() {
    const SECRET: &str = "s3cr3t: \"with\"\nmore";
    let mut rig = Rig::new(&["a"]);
    rig.variables = vec![("NOTE".to_owned(), SECRET.to_owned()), ("EVERY".to_owned(), "3".to_owned())];
    rig.supervisor("b", 4);
    rig.variables.clear();
    let spec = "
spouts: {numbers: {use: guests/numbers, with: {to: 3}, hosts: [a]}}
bolts:
  probe: {use: guests/probe, with: {note: '${env:NOTE}', every: '${env:EVERY}'}, inputs: {numbers: shuffle}, hosts: [b]}
  save: {use: file, deliver: immediate, with: {dir: out}, inputs: {probe: shuffle}, hosts: [a]}";
    rig.project.spec(&spec.replace(", hosts: [b]", ""));
    rig.gale(&["submit", "spec.yaml"]).expect(2, &["on `a`: the environment variable `NOTE` is not set"]);
    rig.submit(spec);
    rig.until_status("finished");
    assert!(rig.project.tuples("out").iter().map(|tuple| &tuple["note"]).eq([SECRET; 3].iter()));
    let found =
        rig.project.program("grep").args(["-rl", "s3cr3t", "store", "a", "b", "nimbus.log", "b.log"]).output().unwrap();
    assert_eq!(found.status.code(), Some(1), "{found:?}");
}
