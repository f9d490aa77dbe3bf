//! The commands that start or change a topology: `submit`, `swap`, `rebalance` and `rollback`.

use std::path::PathBuf;

use gale_cluster::{Applied, Catalog, Checked, Client, Edit, Terms};
use gale_spec::{Problems, Source, Spec, Uses};
use gale_wasm::Wasm;
use serde_json::json;

use crate::arguments::{Submit, Target, Topology};
use crate::exit::Exit;
use crate::{block_on, manage, terminal};

/// Checks a spec whose files and variables are those of whoever will run it.
pub fn check(
    source: &Source,
    name: Option<&str>,
    catalog: &mut Catalog,
    is_for_cluster: bool,
) -> Result<Checked, Exit> {
    let mut spec = Spec::of(source, &|_| false)?;
    name.iter().for_each(|name| spec.rename(name));
    let (checked, requests) = (catalog.check(&spec)?, spec.requests()?);
    let stdin = requests.iter().find(|request| matches!(request.uses, Uses::BuiltIn(name) if name == "stdin"));
    if let Some(stdin) = stdin.filter(|_| is_for_cluster) {
        let mut problems = Problems::default();
        problems.add(stdin.uses_span, "`stdin` is for `gale run`; on a cluster, read a file");
        return Err(spec.error(problems).into());
    }
    Ok(checked)
}

pub fn submit(submit: Submit, as_json: bool) -> Result<(), Exit> {
    let Submit { spec, params, name, resuming, from, dry_run, probation, target } = submit;
    let (name, edit) = match (spec, name, &from) {
        (Some(path), name, _) => {
            let (source, runtime) = (Source::read(&path, &params.set)?, gale_cluster::runtime()?);
            let checked =
                check(&source, name.as_deref(), &mut Catalog::new(runtime.handle().clone())?, target.is_cluster())?;
            (checked.plan.name.clone(), Edit::Spec(source, Box::new(checked)))
        }
        (None, Some(name), _) => (name, Edit::Saved),
        (None, None, from) => {
            (block_on(async { Ok(Client::name_in_save(from.as_deref().unwrap_or_default()).await?) })?, Edit::Saved)
        }
    };
    let terms = Terms {
        is_fresh: resuming.fresh,
        from,
        dropped: resuming.dropping.drop_state,
        probation: probation.probation,
        is_dry: dry_run,
    };
    apply(&name, &target, &edit, &terms, as_json)
}

pub fn swap(
    Topology { name, target }: &Topology,
    component: String,
    path: PathBuf,
    terms: &Terms,
    as_json: bool,
) -> Result<(), Exit> {
    let wasm = Wasm::read(&path).map_err(|error| Exit::Usage(format!("cannot use `{}`: {error:#}", path.display())))?;
    apply(name, target, &Edit::Swap(component, path, wasm), terms, as_json)
}

pub fn apply(name: &str, target: &Target, edit: &Edit, terms: &Terms, as_json: bool) -> Result<(), Exit> {
    let show = |difference: &[String]| {
        if !as_json && matches!(edit, Edit::Spec(..) | Edit::Saved | Edit::Rollback) {
            let _ = terminal::print(&describe(difference));
        }
    };
    let tell = |note: &str| {
        if !as_json {
            terminal::tell(&format!("{name}: {note}"));
        }
    };
    let applied = manage::with_client(target, async |client| Ok(client.change(name, edit, terms, show, tell).await))?;
    let Applied { difference, entry, status } = applied?;
    let tried_on = entry.and_then(|entry| entry.tried_on);
    if tried_on == Some(0) {
        tell(UNTRIED);
    }
    let more = json!({"difference": difference, "probation_tuples": tried_on});
    match status.filter(|_| !terms.is_dry) {
        Some(status) => manage::conclude(&status, more, as_json),
        None if as_json => terminal::print(&json!({"name": name, "difference": difference}).to_string()),
        None => Ok(()),
    }
}

pub const UNTRIED: &str = "its probation saw no tuples, so the new code is untried";

pub fn describe(difference: &[String]) -> String {
    match difference {
        [] => "no difference".to_owned(),
        lines => lines.iter().map(|line| gale_engine::printable(line)).collect::<Vec<_>>().join("\n"),
    }
}
