//! `gale build`, and building on the way to a run.

use std::path::Path;

use crate::harness::{Project, root};

#[test]
fn a_component_outside_the_checkout_is_built_when_its_source_changes_and_only_then() {
    let project = Project::with_spec(
        "
spouts: {lines: {use: file, with: {path: in.txt}}}
bolts:
  mine: {use: ./my bolt, inputs: {lines: shuffle}}
  show: {use: stdout, with: {format: lines}, inputs: {mine: global}}",
    );
    let example = |file: &str| std::fs::read_to_string(root().join("examples/rust/split").join(file)).unwrap();
    project.write(
        "my bolt/Cargo.toml",
        example("Cargo.toml").replace("../../..", root().to_str().unwrap()).replace("split", "mine"),
    );
    // With the checkout's versions and target folder, the SDK is not compiled again.
    project.write("my bolt/Cargo.lock", std::fs::read(root().join("Cargo.lock")).unwrap()).write("in.txt", "a b,c");
    let gale = |arguments: &[&str]| {
        project.spawn(project.command(arguments).env("CARGO_TARGET_DIR", root().join("target"))).wait()
    };

    project.write("my bolt/src/lib.rs", example("src/lib.rs"));
    let built = gale(&["build", "spec.yaml"]).expect(0, &["Compiling mine"]).stdout;
    assert!(built.ends_with("mine.wasm\n") && Path::new(built.trim_end()).is_file());
    let again = gale(&["build", "my bolt"]).expect(0, &[]);
    assert_eq!((again.stdout, again.stderr), (built, String::new()));
    assert_eq!(gale(&["run", "spec.yaml"]).stdout, "a\nb,c\n");

    project.write("my bolt/src/lib.rs", example("src/lib.rs").replace("split_ascii_whitespace()", "split(',')"));
    assert_eq!(gale(&["run", "spec.yaml"]).stdout, "a b\nc\n");

    project.write("my bolt/src/lib.rs", example("src/lib.rs").replace("out: &mut", "out:"));
    gale(&["run", "spec.yaml"])
        .expect(2, &["take this by reference", "spec.yaml:4:15: error: cannot use `./my bolt`: it does not compile"]);
}

#[test]
fn what_cannot_be_built_is_refused() {
    let project = Project::new();
    project.write("empty/notes.txt", "").gale(&["build", "empty"]).expect(2, &["has no `Cargo.toml`"]);
    project.gale(&["build", "absent"]).expect(2, &["cannot build `absent`: No such file"]);
}
