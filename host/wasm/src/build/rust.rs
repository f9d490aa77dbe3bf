//! Builds a Rust component with Cargo.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::Built;

pub(super) const MANIFEST: &str = "Cargo.toml";
const TARGET: &str = "wasm32-wasip2";

/// A profile of Gale's own, so that a component is fast and its backtraces have names, whatever
/// workspace it is in. With one unit and LTO, the SDK's loop is compiled around the user's handler.
const PROFILE: [&str; 4] = [r#"inherits="release""#, "lto=true", "codegen-units=1", r#"strip="debuginfo""#];

/// A line of Cargo's `--message-format=json`.
#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub(super) fn build(dir: &Path) -> anyhow::Result<Built> {
    install_target(dir)?;
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--lib", "--target", TARGET, "--profile", "gale", "--message-format=json-render-diagnostics"]);
    for setting in PROFILE {
        cargo.arg("--config").arg(format!("profile.gale.{setting}"));
    }
    let output = run(&mut cargo, dir)?.context("it does not compile; Cargo's messages are above")?;
    let artifacts: Vec<Artifact> = output.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let own_files = artifacts
        .iter()
        .filter(|artifact| artifact.manifest_path == dir.join(MANIFEST))
        .flat_map(|artifact| &artifact.filenames);
    let wasm = own_files.into_iter().find(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    let wasm = wasm.with_context(|| {
        format!("Cargo made no `.wasm` of it; its `{MANIFEST}` needs `crate-type = [\"cdylib\"]` under `[lib]`")
    })?;

    let mut sources =
        dependencies(&std::fs::read_to_string(wasm.with_extension("d")).context("Cargo listed no sources for it")?);
    sources.extend(
        artifacts
            .iter()
            .filter(|artifact| artifact.package_id.starts_with("path+"))
            .map(|artifact| artifact.manifest_path.clone()),
    );
    sources.extend(
        dir.ancestors()
            .flat_map(|dir| [MANIFEST, ".cargo/config.toml", "rust-toolchain.toml"].map(|name| dir.join(name))),
    );
    Ok(Built { wasm: wasm.clone(), sources, locks: dir.ancestors().map(|dir| dir.join("Cargo.lock")).collect() })
}

fn install_target(dir: &Path) -> anyhow::Result<()> {
    // Two installs at once break each other, and one that is half done looks done.
    let lock = crate::cache::entry("rustup.lock").and_then(|path| std::fs::File::create(path).ok());
    lock.as_ref().map(std::fs::File::lock).transpose()?;
    let libraries = run(Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]), dir)?;
    if libraries.is_some_and(|libraries| Path::new(libraries.trim()).is_dir()) {
        return Ok(());
    }
    let installed = run(Command::new("rustup").args(["target", "add", TARGET]), dir);
    ensure!(
        matches!(installed, Ok(Some(_))),
        "Rust's `{TARGET}` target is missing, and `rustup target add {TARGET}` did not install it"
    );
    Ok(())
}

/// The command's standard output, if it succeeds.
fn run(command: &mut Command, dir: &Path) -> anyhow::Result<Option<String>> {
    let output = command.current_dir(dir).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output =
        output.with_context(|| format!("cannot run `{}`; is Rust installed?", command.get_program().display()))?;
    Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned()))
}

/// The paths after the colon of a Makefile rule, in which a space is written `\ `.
fn dependencies(rule: &str) -> Vec<PathBuf> {
    let rule = rule.trim_end().replace("\\ ", "\0");
    rule.split(' ').skip(1).map(|path| PathBuf::from(path.replace('\0', " "))).collect()
}
