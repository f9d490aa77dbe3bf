//! Whether supervisors are fit to run a topology: each has the store and the variables, and every
//! path of a `file` component is the same file on all that may run it.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use futures_util::future::join_all;
use gale_builtins::{Footprint, Usage};
use gale_spec::{Hosts, Problem, Span};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::cluster::Cluster;
use crate::config::token;
use crate::definition::Definition;
use crate::depot::Depot;
use crate::network::Line;
use crate::rpc;
use crate::setback::Setback;
use crate::supervisor::title;

/// What nimbus asks of a supervisor.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Inspection {
    topology: String,
    definition: Definition,
    /// Names an object that has just been put in the store, and the markers.
    probe: String,
    /// Whether the markers are there by now. A network file system remembers for a while that a name is not.
    seeks_markers: bool,
    /// The components in whose folders to leave a marker, until nimbus hangs up.
    marks: Vec<String>,
    /// Those whose files are to be read whole.
    reads_whole: Vec<String>,
}

/// What a host sees at a component's path.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Sighting {
    span: Span,
    path: String,
    /// Files come and go there, so only a marker shows that it is the same place.
    is_folder: bool,
    has_marker: bool,
    fingerprint: u64,
}

type Sightings = BTreeMap<String, Sighting>;

impl Inspection {
    /// The supervisor's side.
    pub async fn answer(self, supervisor: String, depot: Depot, line: Line) {
        let looked = async {
            if !depot.has(&self.probe).await? {
                return Err(depot.not_shared());
            }
            tokio::task::spawn_blocking(move || self.look(&supervisor)).await?
        };
        let (sightings, _markers) = match looked.await {
            Ok((sightings, markers)) => (Ok(sightings), markers),
            Err(setback) => (Err(setback), Vec::new()),
        };
        line.reply(sightings).await;
    }

    fn look(&self, supervisor: &str) -> Result<(Sightings, Vec<NamedTempFile>), Setback> {
        let shape = &self.definition.shape;
        let is_local = |name: &str| shape.component(name).is_some_and(|component| component.hosts.admits(supervisor));
        let spec = self.definition.spec(&self.topology, &is_local)?;
        let (mut sightings, mut markers, mut problems) = (Sightings::new(), Vec::new(), Vec::new());
        for request in spec.requests()?.iter().filter(|request| request.is_local) {
            let Some(footprint) = Footprint::of(request) else { continue };
            let (name, folder) = (request.name.to_owned(), footprint.folder());
            let marker = format!(".gale-{}-{name}", self.probe);
            if self.marks.contains(&name) {
                markers.extend(tempfile::Builder::new().prefix(&marker).rand_bytes(0).tempfile_in(&folder));
            }
            match footprint.fingerprint(self.reads_whole.contains(&name)) {
                Err(message) => problems.push(Problem { span: Some(footprint.span), message }),
                Ok(fingerprint) => {
                    let (span, path, is_folder) =
                        (footprint.span, footprint.path.to_string(), footprint.usage != Usage::Reads);
                    let has_marker = self.seeks_markers && folder.join(marker).exists();
                    sightings.insert(name, Sighting { span, path, is_folder, has_marker, fingerprint });
                }
            }
        }
        if problems.is_empty() { Ok((sightings, markers)) } else { Err(Setback::Spec(problems)) }
    }
}

/// What is wrong with each supervisor, if anything is. Where they differ, the first is taken to be right.
pub(crate) async fn inspect(
    cluster: &Cluster,
    topology: &str,
    definition: &Definition,
    supervisors: &[(String, SocketAddr)],
) -> Result<BTreeMap<String, Result<(), Setback>>, Setback> {
    let probe = format!("probe-{}", token(8));
    let plain = Inspection {
        topology: topology.to_owned(),
        definition: definition.clone(),
        probe,
        seeks_markers: false,
        marks: Vec::new(),
        reads_whole: Vec::new(),
    };
    cluster.depot.put(&plain.probe, Vec::new()).await?;
    let mut round = Round { cluster, supervisors, seen: vec![Ok(Sightings::new()); supervisors.len()] };
    round.ask(|_| Some(plain.clone())).await;

    let shared: Vec<&String> = (definition.shape.components.iter())
        .filter(|component| component.hosts != Hosts::Each && round.viewers(&component.name).nth(1).is_some())
        .map(|component| &component.name)
        .collect();
    let is_folder = |name: &&&String| round.viewers(name).any(|(_, sighting)| sighting.is_folder);
    let marked: Vec<(usize, &String)> =
        shared.iter().filter(is_folder).filter_map(|name| Some((round.viewers(name).next()?.0, *name))).collect();
    // Copies of a file that is read to its end serve as well as the file itself.
    let differs = |name: &&&String| !is_folder(name) && !round.dissenters(name).is_empty();
    let reads_whole: Vec<String> = shared.iter().filter(differs).map(|name| (*name).clone()).collect();
    if !marked.is_empty() || !reads_whole.is_empty() {
        let marking = |host| {
            let marks: Vec<String> =
                marked.iter().filter(|(first, _)| *first == host).map(|(_, name)| (*name).clone()).collect();
            (!marks.is_empty()).then(|| Inspection { marks, ..plain.clone() })
        };
        let _held_markers = round.ask(marking).await;
        round
            .ask(|_| Some(Inspection { seeks_markers: true, reads_whole: reads_whole.clone(), ..plain.clone() }))
            .await;
    }
    cluster.depot.delete(&plain.probe).await;

    let mut problems = vec![Vec::new(); supervisors.len()];
    for name in shared {
        for (host, first, Sighting { span, path, .. }) in round.dissenters(name) {
            let (here, there) = (&supervisors[host].0, &supervisors[first].0);
            let message = format!(
                "`{path}` is not the same on `{here}` as on `{there}`; put it where every host sees it, or give `{name}` `hosts: [{there}]` or `hosts: each`"
            );
            problems[host].push(Problem { span: Some(*span), message });
        }
    }
    let verdict = |(((name, _), seen), problems): ((&(String, _), Result<_, Setback>), Vec<_>)| {
        let agreed = |_| if problems.is_empty() { Ok(()) } else { Err(Setback::Spec(problems)) };
        (name.clone(), seen.map_err(|setback| setback.on(name)).and_then(agreed))
    };
    Ok(supervisors.iter().zip(round.seen).zip(problems).map(verdict).collect())
}

struct Round<'a> {
    cluster: &'a Cluster,
    supervisors: &'a [(String, SocketAddr)],
    /// Each one's latest answer.
    seen: Vec<Result<Sightings, Setback>>,
}

impl Round<'_> {
    /// Asks those that are sound so far, and returns the open lines.
    async fn ask(&mut self, question: impl Fn(usize) -> Option<Inspection>) -> Vec<Line> {
        let (network, supervisors) = (&self.cluster.network, self.supervisors);
        let asked = self.seen.iter_mut().enumerate().filter(|(_, seen)| seen.is_ok());
        let calls = asked.filter_map(|(host, seen)| {
            let (question, (name, address)) = (question(host)?, &supervisors[host]);
            Some(async move {
                let mut line =
                    network.dial(&title(name), *address).await.map_err(|setback| *seen = Err(setback)).ok()?;
                *seen = rpc::call(&mut line.channel, &title(name), &question).await;
                Some(line)
            })
        });
        join_all(calls).await.into_iter().flatten().collect()
    }

    fn viewers<'a>(&'a self, component: &'a str) -> impl Iterator<Item = (usize, &'a Sighting)> {
        self.seen.iter().enumerate().filter_map(move |(host, seen)| Some((host, seen.as_ref().ok()?.get(component)?)))
    }

    /// Each host that does not see what the first does, with the first and what that sees.
    fn dissenters<'a>(&'a self, component: &'a str) -> Vec<(usize, usize, &'a Sighting)> {
        let mut viewers = self.viewers(component);
        let Some((first, reference)) = viewers.next() else { return Vec::new() };
        // A folder that cannot be written to is known by its inode alone.
        let agrees = |other: &Sighting| {
            if reference.has_marker { other.has_marker } else { other.fingerprint == reference.fingerprint }
        };
        viewers.filter(|(_, other)| !agrees(other)).map(|(host, _)| (host, first, reference)).collect()
    }
}
