//! `gale submit`: checks a spec here, and has a cluster run it.

use anyhow::Context;
use gale_cluster::{Catalog, Client, ClusterFile, Submission};
use gale_spec::{Problems, Source, Spec, Uses};

use crate::arguments::{Resuming, SpecArguments};
use crate::exit::Exit;
use crate::{manage, terminal};

pub fn submit(
    arguments: &SpecArguments,
    name: Option<String>,
    resuming: Resuming,
    file: ClusterFile,
    as_json: bool,
) -> Result<(), Exit> {
    let source = Source::read(&arguments.path, &arguments.params.set)?;
    // Its files and variables are those of the hosts that will run it.
    let mut spec = Spec::of(&source, &|_| false)?;
    name.iter().for_each(|name| spec.rename(name));
    let runtime = gale_cluster::runtime()?;
    // It connects meanwhile.
    let client = runtime.block_on(async { Client::of_cluster(file) })?;
    let checked = Catalog::new(runtime.handle().clone())?.check(&spec)?;
    if let Some(stdin) =
        spec.requests()?.iter().find(|request| matches!(request.uses, Uses::BuiltIn(name) if name == "stdin"))
    {
        let mut problems = Problems::default();
        problems.add(stdin.uses_span, "`stdin` is for `gale run`; on a cluster, read a file");
        return Err(spec.error(problems).into());
    }

    let folder = std::env::current_dir().context("cannot tell the current folder")?;
    let (source, name) = (Source { folder, ..source }, checked.plan.name.clone());
    let submission = Submission { source, checked, is_fresh: resuming.fresh, dropped: resuming.drop_state };
    let status = runtime.block_on(async {
        let tell = |note: &str| (!as_json).then(|| terminal::tell(&format!("{name}: {note}"))).unwrap_or(());
        let status = client.submit(submission, tell).await;
        client.close().await;
        status
    });
    manage::conclude(&status.map_err(|setback| Exit::of(setback, &spec))?, as_json)
}
