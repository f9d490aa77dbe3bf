//! The commands that look at a topology or steer it, on a cluster or in a `gale run`.

use std::time::Duration;

use gale_cluster::{Client, ClusterFile, Entry, Phase, Setback, Status, WorkerStatus};
use gale_engine::printable;
use serde_json::json;

use crate::arguments::{Target, Topology};
use crate::exit::Exit;
use crate::summary::{self, Summary};
use crate::{block_on, terminal};

pub fn with_client<T>(target: &Target, work: impl AsyncFnOnce(&Client) -> Result<T, Setback>) -> Result<T, Exit> {
    block_on(async {
        let client = target.client()?;
        let result = work(&client).await;
        client.close().await;
        Ok(result?)
    })
}

pub fn list(target: &Target, as_json: bool) -> Result<(), Exit> {
    let all = with_client(target, async |client| client.list().await)?;
    if as_json {
        return terminal::print(&all.iter().map(to_json).collect::<serde_json::Value>().to_string());
    } else if all.is_empty() {
        terminal::tell("there are no topologies");
        return Ok(());
    }
    let row = |Status { name, phase, version, progress, workers, .. }: &Status| {
        vec![
            name.clone(),
            phase.to_string(),
            version.to_string(),
            progress.commits.epoch.to_string(),
            workers.len().to_string(),
        ]
    };
    terminal::print(&summary::table(&["name", "status", "version", "epoch", "workers"], 2, all.iter().map(row)))
}

pub fn status(Topology { name, target }: &Topology, as_json: bool) -> Result<(), Exit> {
    let status = with_client(target, async |client| client.status(name).await)?;
    if as_json {
        return terminal::print(&to_json(&status).to_string());
    }
    let summary = Summary { name, progress: status.progress.clone(), elapsed: Duration::ZERO };
    let mut parts = vec![headline(&status)];
    parts.extend((!status.progress.components.is_empty()).then(|| summary.components(None)));
    let row = |WorkerStatus { supervisor, pid, address, executors }: &WorkerStatus| {
        let executors: Vec<String> = executors.iter().map(|(name, count)| format!("{name} {count}")).collect();
        let or_none = |text: Option<String>| text.unwrap_or("-".to_owned());
        let (pid, address) = (pid.map(|pid| pid.to_string()), address.map(|address| address.to_string()));
        vec![supervisor.clone(), or_none(pid), or_none(address), executors.join(", ")]
    };
    let workers = summary::table(&["supervisor", "pid", "address", "executors"], 4, status.workers.iter().map(row));
    parts.extend((!status.workers.is_empty()).then_some(workers));
    parts.extend(status.error.iter().map(|error| format!("error: {error}")));
    terminal::print(&parts.join("\n\n").lines().map(printable).collect::<Vec<_>>().join("\n"))
}

pub fn set_active(Topology { name, target }: &Topology, is_active: bool, as_json: bool) -> Result<(), Exit> {
    conclude(&with_client(target, async |client| client.set_active(name, is_active).await)?, json!({}), as_json)
}

pub fn kill(Topology { name, target }: &Topology, patience: Duration, purges: bool, as_json: bool) -> Result<(), Exit> {
    with_client(target, async |client| client.kill(name, patience, purges).await)?;
    match as_json {
        true => terminal::print(&json!({"name": name, "status": "killed", "purged": purges}).to_string()),
        false => terminal::print(&format!("{name}: killed, and its state {}", if purges { "deleted" } else { "kept" })),
    }
}

pub fn history(Topology { name, target }: &Topology, as_json: bool) -> Result<(), Exit> {
    let (entries, current, pending) = with_client(target, async |client| client.history(name).await)?;
    let result = |entry: &Entry| match &entry.refusal {
        Some(_) => "refused",
        None if Some(entry.version) == pending => "pending",
        None if entry.version == current => "current",
        None => "earlier",
    };
    if as_json {
        let describe = |entry: &Entry| {
            let Entry { version, time, deed, difference, refusal, tried_on, .. } = entry;
            json!({
                "version": version, "time": time, "command": deed, "result": result(entry), "difference": difference,
                "error": refusal, "probation_tuples": tried_on,
            })
        };
        return terminal::print(&entries.iter().map(describe).collect::<serde_json::Value>().to_string());
    }
    let row = |entry: &Entry| {
        let what: Vec<&str> = entry.difference.iter().chain(&entry.refusal).map(String::as_str).collect();
        vec![
            entry.version.to_string(),
            entry.time.clone(),
            entry.deed.to_string(),
            result(entry).to_owned(),
            printable(&what.join("; ")),
        ]
    };
    terminal::print(&summary::table(
        &["version", "time", "command", "result", "difference"],
        5,
        entries.iter().map(row),
    ))
}

pub fn save(Topology { name, target }: &Topology, place: &str, as_json: bool) -> Result<(), Exit> {
    let (version, epoch) = with_client(target, async |client| client.save(name, place).await)?;
    match as_json {
        true => terminal::print(&json!({"name": name, "version": version, "epoch": epoch, "url": place}).to_string()),
        false => terminal::print(&format!("{name}: saved epoch {epoch} of version {version} to {}", printable(place))),
    }
}

pub fn drain(file: ClusterFile, supervisor: &str, undoes: bool, as_json: bool) -> Result<(), Exit> {
    block_on(async { Ok(Client::of_cluster(file)?.drain(supervisor, undoes).await?) })?;
    match (as_json, undoes) {
        (true, _) => terminal::print(&json!({"supervisor": supervisor, "drained": !undoes}).to_string()),
        (false, true) => terminal::print(&format!("{supervisor}: takes work again")),
        (false, false) => terminal::print(&format!("{supervisor}: drained, until it is started again")),
    }
}

/// Says how a topology stands after a change, which has failed if the topology has.
pub fn conclude(status: &Status, more: serde_json::Value, as_json: bool) -> Result<(), Exit> {
    let both = [to_json(status), more].into_iter().filter_map(|facts| facts.as_object().cloned()).flatten();
    terminal::print(&if as_json { both.collect::<serde_json::Value>().to_string() } else { headline(status) })?;
    match &status.error {
        Some(error) if status.phase == Phase::Failed => Err(Exit::Failed(error.clone())),
        _ => Ok(()),
    }
}

fn headline(Status { name, phase, version, progress, notes, .. }: &Status) -> String {
    let title = format!("{name}: {phase}, version {version}, {}", summary::committed(progress));
    [title]
        .into_iter()
        .chain(notes.iter().map(|note| format!("note: {}", printable(note))))
        .collect::<Vec<_>>()
        .join("\n")
}

fn to_json(Status { name, phase, version, progress, workers, error, notes, .. }: &Status) -> serde_json::Value {
    json!({
        "name": name, "status": phase, "version": version, "epoch": progress.commits.epoch, "workers": workers,
        "components": summary::components_json(progress), "error": error, "notes": notes,
    })
}
