//! What the first of a topology's workers does beside its own share: begins each generation, follows
//! what is wanted, and reports what comes of it. It needs no nimbus for any of that.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use gale_engine::{LEAD, locked};
use serde::de::DeserializeOwned;

use super::{Request, Run, Ticket, Worker, title};
use crate::log::log;
use crate::records::{Assignment, Ending, Goal, How, Outcome, Presence, Verdict, Version, Wanted};
use crate::setback::Setback;
use crate::status::View;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What the lead is to run.
struct Duty {
    assignment: Assignment,
    members: Vec<Presence>,
}

impl Duty {
    /// `None` unless this worker leads, and all the others are there.
    fn of(view: &View, worker: &str) -> Option<Self> {
        let assignment = view.assignment.as_ref().filter(|assignment| is_to_lead(view, worker, assignment))?;
        let members = assignment.layout.workers.iter().map(|slot| view.workers.get(&slot.id).copied());
        Some(Self { members: members.collect::<Option<_>>()?, assignment: assignment.clone() })
    }

    /// A worker that has only lost its session changes nothing.
    fn still_holds(&self, view: &View, worker: &str) -> bool {
        let mut members = self.assignment.layout.workers.iter().zip(&self.members);
        view.assignment.as_ref().is_some_and(|now| now.runs_alike(&self.assignment) && is_to_lead(view, worker, now))
            && members.all(|(slot, then)| view.workers.get(&slot.id).is_none_or(|now| now == then))
    }
}

fn is_to_lead(view: &View, worker: &str, assignment: &Assignment) -> bool {
    view.wanted.as_ref().is_some_and(|wanted| wanted.is_to_run() && wanted.now.version == assignment.version)
        && assignment.index_of(worker) == Some(LEAD)
        && !assignment.layout.places.is_empty()
}

impl Worker {
    /// Leads whenever it is this worker's turn. A run outlives the duty that began it, so that
    /// tuples flow while the next is prepared, and on if that is refused.
    pub async fn lead(self: Arc<Self>) -> Infallible {
        tokio::select! {
            never = self.steer() => never,
            never = self.serve_duties() => never,
        }
    }

    pub(super) fn goal(&self) -> Option<Goal> {
        self.means.views.borrow().wanted.as_ref().map(|wanted| wanted.now.goal)
    }

    /// Keeps a run that this worker leads to the goal, whichever version it has.
    async fn steer(&self) -> Infallible {
        let (mut views, mut opened) = (self.means.views.clone(), self.opened.subscribe());
        loop {
            if let Some(open) = opened
                .borrow_and_update()
                .as_ref()
                .filter(|open| open.assignment.index_of(&self.means.id) == Some(LEAD))
            {
                if let Some(version) = self.means.views.borrow().wanted.as_ref().and_then(|wanted| wanted.rejected) {
                    open.controls.reject(version);
                }
                match self.goal() {
                    Some(Goal::Stopping { .. }) => open.controls.stop(),
                    goal => open.controls.pause(goal != Some(Goal::Active)),
                }
            }
            tokio::select! {
                Ok(()) = views.changed() => {}
                _ = opened.changed() => {}
            }
        }
    }

    async fn serve_duties(self: &Arc<Self>) -> Infallible {
        let (mut views, id) = (self.means.views.clone(), &self.means.id);
        loop {
            let duty = Duty::of(&views.borrow_and_update(), id);
            let changed = match duty {
                Some(duty) => tokio::select! {
                    never = self.persevere(&duty) => match never {},
                    changed = views.wait_for(|view| !duty.still_holds(view, id)) => changed.map(drop),
                },
                None => views.changed().await,
            };
            if changed.is_err() {
                return std::future::pending().await;
            }
        }
    }

    async fn persevere(self: &Arc<Self>, duty: &Duty) -> Infallible {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let verdict = match self.conduct(duty, &mut pause).await {
                Ok(verdict) => verdict,
                Err(Setback::Outside(cause)) if self.means.network.is_some() => {
                    if locked(&self.hindrance).replace(cause.clone()).as_ref() != Some(&cause) {
                        log(&format!("going back to the last commit: {cause}"));
                    }
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
                    continue;
                }
                Err(setback) if self.is_on_trial() => Verdict::Refused(setback),
                Err(setback) => self.ended(How::Failed(setback.to_string())),
            };
            self.means.home.report(Outcome { version: duty.assignment.version.number, verdict }).await;
            // That changes the view, and so ends the duty.
            tokio::time::sleep(LONGEST_PAUSE).await;
        }
    }

    /// Whether the wanted version has yet to run.
    fn is_on_trial(&self) -> bool {
        self.means.views.borrow().wanted.as_ref().is_some_and(|wanted| wanted.fallback.is_some())
    }

    /// Whether the wanted version has new code, which is to make way for the old if it fails.
    fn can_go_back(&self) -> bool {
        let can = |wanted: &Wanted| {
            let Version { number, anew_from, tried, .. } = &wanted.now.version;
            !tried.is_empty()
                && anew_from < number
                && wanted.fallback.as_ref().is_some_and(|old| old.goal != Goal::Killed)
        };
        self.means.views.borrow().wanted.as_ref().is_some_and(can)
    }

    fn ended(&self, how: How) -> Verdict {
        Verdict::Ended(Ending { how, progress: self.report().progress.unwrap_or_default() })
    }

    /// Sees one run through. An error from before it has opened leaves all as it was.
    async fn conduct(self: &Arc<Self>, duty: &Duty, pause: &mut Duration) -> Result<Verdict, Setback> {
        let is_ours = |run: &Arc<Run>| run.runs(&duty.assignment) && run.ticket.members == duty.members;
        let run = match self.live_run().filter(is_ours) {
            Some(run) => run,
            None => self.launch(duty).await?,
        };
        let Some(open) = run.until(|state| state.open.is_some() || state.end.is_some()).await.open else {
            return Err(run.end().await.expect_err("only a run that has opened can end well"));
        };
        if locked(&self.hindrance).take().is_some() {
            log(&format!("going on from epoch {}", open.at_start.commits.epoch));
        }
        let version = &duty.assignment.version;
        let is_first = self.means.network.is_none()
            && run.ticket.generation.number == 1
            && run.ticket.assignment.version == *version;
        let confirm = async {
            // The first run of a process has nothing to go back to, and so is in no hurry to commit.
            if !is_first {
                open.stats.commit_of(version.number).await;
            }
            *pause = SHORTEST_PAUSE;
            if self.is_on_trial() {
                let verdict = Verdict::Runs(open.stats.commits().tried_on);
                self.means.home.report(Outcome { version: version.number, verdict }).await;
            }
            std::future::pending().await
        };
        let end = tokio::select! {
            biased;
            never = confirm => never,
            end = run.end() => end,
        };
        let is_stopping = matches!(self.goal(), Some(Goal::Stopping { .. }));
        Ok(self.ended(match end {
            Ok(gale_engine::Outcome::Finished) => How::Finished,
            Ok(gale_engine::Outcome::OutputClosed) => How::OutputClosed,
            Ok(gale_engine::Outcome::Stopped) if is_stopping => How::Stopped,
            Ok(gale_engine::Outcome::Stopped) => return Err(Setback::outside("its run has made way for another")),
            Err(setback @ Setback::Outside(_)) if self.means.network.is_some() => return Err(setback),
            Err(setback) if open.stats.commits().version < version.number && self.can_go_back() => {
                return Ok(Verdict::Refused(setback));
            }
            Err(setback) => How::Failed(setback.to_string()),
        }))
    }

    async fn launch(self: &Arc<Self>, Duty { assignment, members }: &Duty) -> Result<Arc<Run>, Setback> {
        let prepare = async |worker: usize| {
            let slot = &assignment.layout.workers[worker];
            let prepared = match worker {
                LEAD => self.prepare(assignment.clone()).await,
                _ => self.call(&slot.id, &members[worker], &Request::Prepare(assignment.clone())).await,
            };
            prepared
                .map_err(|setback| if self.means.network.is_some() { setback.on(&slot.supervisor) } else { setback })
        };
        let digests = try_join_all((0..members.len()).map(prepare)).await?;
        if digests.iter().any(|digest| *digest != digests[LEAD]) {
            let cause = "its fields differ from host to host; a `format` or a field cannot come from `${env:...}`";
            return Err(Setback::Command(cause.to_owned()));
        }

        if let Some(run) = self.swap_in_place(members).await? {
            return Ok(run);
        }

        // Those that are about to leave may have the earlier run.
        let (view, request) = (self.means.views.borrow().clone(), Request::Yield(assignment.revision));
        let others = view.workers.iter().filter(|(id, _)| **id != self.means.id);
        let yielding = join_all(others.map(|(id, presence)| self.call::<()>(id, presence, &request)));
        tokio::join!(yielding, self.yield_run(assignment.revision));

        let generation = self.means.home.begin(assignment).await?;
        self.join(Ticket { generation, assignment: assignment.clone(), members: members.clone() })
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        id: &str,
        presence: &Presence,
        request: &Request,
    ) -> Result<T, Setback> {
        let network = self.means.network.as_ref().expect("a worker with peers has a network");
        network.call(&title(id), presence.address, request).await
    }
}
