//! A supervisor: makes this host's worker processes match the assignments. Its folder has only
//! logs. Workers outlive it, and the next supervisor of its name adopts them.

mod process;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::cluster::{Cluster, asked_to_end, is_tethered};
use crate::config::ClusterFile;
use crate::inspection::Inspection;
use crate::log::log;
use crate::network::Listen;
use crate::records::{Assignment, Presence, paths};
use crate::setback::Setback;
use crate::zookeeper::Tree;
use process::{Job, Launcher, Process};

/// A worker that is no longer assigned ends by itself, once it has handed over. Past this it is killed.
const GRACE: Duration = Duration::from_secs(70);
/// A worker that ends sooner than this is started again a little later each time.
const STEADY: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How a supervisor is set up.
pub struct SupervisorOptions {
    /// What `hosts` calls it.
    pub name: String,
    /// For its workers' logs.
    pub dir: PathBuf,
    /// How many workers it may have.
    pub slots: usize,
    /// Where it and its workers listen.
    pub listen: Listen,
}

pub(crate) fn title(name: &str) -> String {
    format!("supervisor `{name}`")
}

/// Runs until it is asked to end.
pub async fn run(file: &ClusterFile, options: SupervisorOptions) -> Result<(), Setback> {
    let (name, path) = (options.name.clone(), paths::supervisor(&options.name));
    let launcher = Launcher::new(file, &options)?;
    let mut ending = std::pin::pin!(asked_to_end());
    let Cluster { keeper, depot, network } = tokio::select! {
        joined = join(file, &options) => joined?,
        () = &mut ending => return Ok(()),
    };
    log(&format!("{} listens at {}, with {} slots", title(&name), network.address, options.slots));
    let answer = move |inspection: Inspection, line| inspection.answer(name.clone(), depot.clone(), line);
    let (me, mut tended) = (title(&options.name), JoinSet::new());
    let result = tokio::select! {
        () = network.serve(&me, answer) => Ok(()),
        setback = keeper.stay_present(&path, Presence::of_this_process(network.address, options.slots)) => Err(setback),
        () = supervise(&options.name, &launcher, keeper.mirror(vec![paths::ASSIGNMENTS.to_owned()]), &mut tended) => Ok(()),
        () = ending => Ok(()),
    };
    tokio::join!(keeper.withdraw(&path), network.close());
    if is_tethered() {
        launcher.ending.send_replace(true);
        while tended.join_next().await.is_some() {}
    }
    result
}

async fn join(
    file: &ClusterFile,
    SupervisorOptions { name, listen, .. }: &SupervisorOptions,
) -> Result<Cluster, Setback> {
    let cluster = Cluster::join(file, listen).await?;
    if let Some(Presence { address, .. }) = cluster.keeper.get(&paths::supervisor(name)).await?
        && address != cluster.network.address
        && cluster.network.is_there(&title(name), address, Duration::from_millis(500)).await
    {
        return Err(Setback::Command(format!(
            "a {} is running already, at {address}; give this one another `--name`",
            title(name)
        )));
    }
    Ok(cluster)
}

async fn supervise(name: &str, launcher: &Launcher, mut trees: watch::Receiver<Tree>, tended: &mut JoinSet<Job>) {
    let mut adopted: HashMap<Job, Process> = launcher.find_running();
    let (assigned, mut jobs) = (watch::Sender::new(HashSet::new()), HashSet::new());
    loop {
        let tree = trees.borrow_and_update().clone();
        if tree.is_current() {
            let own = |(topology, assignment): (String, Assignment)| {
                let slots = assignment.layout.workers.into_iter().filter(|slot| slot.supervisor == name);
                slots.map(move |slot| Job { topology: topology.clone(), id: slot.id })
            };
            assigned.send_replace(tree.records(paths::ASSIGNMENTS).into_iter().flat_map(own).collect());
            let all: Vec<Job> = assigned.borrow().iter().chain(adopted.keys()).cloned().collect();
            for job in all.into_iter().filter(|job| jobs.insert(job.clone())) {
                tended.spawn(tend(adopted.remove(&job), job, launcher.clone(), assigned.subscribe()));
            }
        }
        tokio::select! {
            Ok(()) = trees.changed() => {}
            Some(Ok(job)) = tended.join_next() => drop(jobs.take(&job)),
            else => return,
        }
    }
}

/// Keeps one worker running for as long as it is assigned.
async fn tend(
    mut adopted: Option<Process>,
    job: Job,
    launcher: Launcher,
    mut assigned: watch::Receiver<HashSet<Job>>,
) -> Job {
    let (mut pause, mut ending) = (Duration::ZERO, launcher.ending.subscribe());
    while adopted.is_some() || (assigned.borrow().contains(&job) && !*ending.borrow()) {
        let (started, verb) = (Instant::now(), if adopted.is_some() { "adopted" } else { "started" });
        match adopted.take().map_or_else(|| launcher.start(&job), Ok) {
            Err(error) => log(&format!("cannot start {job}: {error}")),
            Ok(mut process) => {
                log(&format!("{verb} {job}, as process {}", process.id()));
                let overstays = async {
                    let is_dismissed = assigned.wait_for(|assigned| !assigned.contains(&job)).await.is_ok();
                    if is_dismissed { sleep(GRACE).await } else { std::future::pending().await }
                };
                let ended = tokio::select! {
                    ended = process.wait() => Some(ended),
                    () = overstays => None,
                    Ok(()) = async { ending.wait_for(|is_ending| *is_ending).await.map(drop) } => None,
                };
                let ended = match ended {
                    Some(ended) => ended,
                    None => process.kill().await,
                };
                log(&format!("{job} has ended{ended}"));
            }
        }
        pause = if started.elapsed() > STEADY { FIRST_PAUSE } else { (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE) };
        sleep(pause).await;
    }
    job
}
