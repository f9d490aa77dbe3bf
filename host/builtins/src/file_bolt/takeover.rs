//! What a run makes of the parts that are in its folder already. Of those that it keeps, it changes
//! only what the last commit's own tasks wrote after that commit.

use std::collections::HashMap;
use std::{fs, io};

use gale_engine::Resumed;

use super::folder::{Part, Place, tail_of};
use super::state::State;
use super::{Existing, Sink};

/// What a task wrote after the last commit: from one place to another.
#[derive(Clone, Copy)]
pub(super) struct Surplus {
    pub from: Place,
    pub end: Place,
}

/// Where a task starts.
#[derive(Default)]
pub(super) struct Opening {
    pub place: Place,
    /// The hash of what comes before the place, which has been checked.
    pub tail: u64,
    /// It starts at the place, and is to be written over.
    pub surplus: Option<Surplus>,
    /// The part that the task was writing is not as it left it.
    pub has_lost_its_part: bool,
}

pub(super) struct Takeover {
    parts: Vec<Part>,
    /// Empty if the run is new to the folder.
    states: HashMap<usize, State>,
    may_have_surplus: bool,
    replaces: bool,
}

impl Takeover {
    pub fn new(sink: &Sink, resumed: &Resumed<'_>) -> io::Result<Self> {
        let mut parts = fs::create_dir_all(sink.folder.dir.resolved()).and_then(|()| sink.folder.parts())?;
        parts.sort_by_key(|part| (part.task, part.number));
        let states = resumed
            .task_states
            .iter()
            .enumerate()
            .filter_map(|(task, row)| Some((task, State::decode(row.as_ref()?)?)))
            .collect();
        let mut takeover = Self { parts, states, may_have_surplus: resumed.may_repeat, replaces: false };
        if takeover.is_same_folder(sink) {
            return Ok(takeover);
        }
        let refusal = match sink.existing {
            _ if !takeover.states.is_empty() && resumed.may_repeat => {
                "the last commit's tuples may be written in part to another folder; go on there once and stop, or give `--drop-state`"
            }
            _ if takeover.parts.is_empty() || resumed.is_return => "",
            Existing::Refuse => "it holds parts already; remove them, or set `existing: append` or `existing: replace`",
            Existing::Replace if resumed.goes_on => {
                "it holds parts already, and only a new run replaces them; remove them, or set `existing: append`"
            }
            Existing::Replace | Existing::Append => "",
        };
        (takeover.states, takeover.replaces) =
            (HashMap::new(), sink.existing == Existing::Replace && !resumed.is_return);
        if refusal.is_empty() { Ok(takeover) } else { Err(io::Error::other(refusal)) }
    }

    /// A project may be moved or copied. Then the path is still written alike, and the parts are as they were.
    fn is_same_folder(&self, sink: &Sink) -> bool {
        let Some(State { setup, .. }) = self.states.values().next() else { return false };
        let has_proof = self.parts.is_empty() || self.states.values().any(|state| state.place.offset > 0);
        let is_as_it_was = || has_proof && self.states.iter().all(|(task, state)| self.is_intact(*task, state));
        setup.full_path == sink.setup.full_path || (setup.written_path == sink.setup.written_path && is_as_it_was())
    }

    fn part(&self, task: usize, number: u64) -> Option<&Part> {
        let place = self.parts.binary_search_by_key(&(task, number), |part| (part.task, part.number));
        place.ok().map(|place| &self.parts[place])
    }

    fn length(&self, task: usize, number: u64) -> u64 {
        self.part(task, number).and_then(|part| part.path.metadata().ok()).map_or(0, |file| file.len())
    }

    fn is_intact(&self, task: usize, State { place, tail, .. }: &State) -> bool {
        let found_tail = || tail_of(&fs::File::open(&self.part(task, place.part)?.path).ok()?, place.offset).ok();
        place.offset == 0 || found_tail() == Some(*tail)
    }

    /// A task goes on to another part only from one that is full or gone. Any later part is another run's.
    fn surplus(&self, task: usize, state: &State) -> Option<Surplus> {
        let from =
            if self.is_intact(task, state) { state.place } else { Place { part: state.place.part + 1, offset: 0 } };
        let is_full = |number: &u64| self.length(task, *number) >= state.setup.part_size;
        let last_part = (from.part..).find(|number| !is_full(number)).filter(|_| self.may_have_surplus)?;
        Some(Surplus { from, end: Place { part: last_part, offset: self.length(task, last_part) } })
    }

    pub fn opening(&self, task: usize, sink: &Sink) -> Opening {
        let numbers = self
            .parts
            .iter()
            .filter(|part| part.task == task && !self.replaces)
            .map(|part| part.number.saturating_add(1));
        let unused = numbers.max().unwrap_or(0);
        let Some(state) = self.states.get(&task) else {
            return Opening { place: Place { part: unused, offset: 0 }, ..Opening::default() };
        };
        let (surplus, has_lost_its_part) = (self.surplus(task, state), !self.is_intact(task, state));
        let is_at_the_end = match surplus {
            Some(surplus) => unused <= surplus.end.part + 1,
            None => {
                let length = self.length(task, state.place.part);
                !has_lost_its_part && length == state.place.offset && unused <= state.place.part + u64::from(length > 0)
            }
        };
        if is_at_the_end && state.setup.shape == sink.setup.shape && state.setup.part_size == sink.setup.part_size {
            let place = surplus.map_or(state.place, |surplus| surplus.from);
            return Opening { place, tail: if place.offset == 0 { 0 } else { state.tail }, surplus, has_lost_its_part };
        }
        Opening {
            place: Place { part: unused.max(state.place.part + 1), offset: 0 },
            has_lost_its_part,
            ..Opening::default()
        }
    }

    /// Deletes what is replaced, and any surplus that none of the `tasks` will write over.
    pub fn clear(&self, sink: &Sink, tasks: usize) -> io::Result<()> {
        if self.replaces {
            // Under `hosts: each` the folder may be shared, and then another host may be first.
            self.parts.iter().try_for_each(|part| {
                fs::remove_file(&part.path).or_else(|error| if part.path.exists() { Err(error) } else { Ok(()) })
            })?;
        }
        let abandoned =
            self.states.iter().filter(|(task, _)| **task >= tasks || self.opening(**task, sink).surplus.is_none());
        let surpluses: Vec<_> =
            abandoned.filter_map(|(task, state)| Some((*task, self.surplus(*task, state)?))).collect();
        surpluses.into_iter().try_for_each(|(task, surplus)| sink.folder.cut(task, surplus.from, surplus.end.part))
    }
}
