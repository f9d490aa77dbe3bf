//! Keeps the spout executors of a worker abreast in event time, if their tuples meet in a bolt that
//! uses it. What one reads ahead of another can only wait in that bolt's state.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gale_spec::Plan;

use crate::lock::locked;
use crate::mailbox::{Address, Message};

/// How far an executor may be ahead of the hindmost.
const READS_AHEAD: usize = 12;
/// One that is further ahead still reads this often, since others may want its tuples too.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

struct Member {
    address: Address,
    /// How far it has come, while it has more to read.
    place: Option<i64>,
    /// It is to be woken once no other is behind this.
    waits_for: Option<i64>,
}

#[derive(Clone, Default)]
pub(crate) struct Convoy(Arc<Mutex<Vec<Member>>>);

impl Convoy {
    /// One for each of a plan's components, shared by those whose watermarks meet.
    pub fn for_each_of(plan: &Plan) -> Vec<Self> {
        let mut groups: Vec<usize> = (0..plan.components.len()).collect();
        for (id, component) in plan.components.iter().enumerate() {
            for input in component.inputs.iter().filter(|input| !input.watermarks.is_empty()) {
                let (old, new) = (groups[id], groups[input.from.0]);
                groups.iter_mut().filter(|group| **group == old).for_each(|group| *group = new);
            }
        }
        let convoys: Vec<Self> = groups.iter().map(|_| Self::default()).collect();
        groups.into_iter().map(|group| convoys[group].clone()).collect()
    }

    pub fn join(&self, address: Address) -> Escort {
        let mut members = locked(&self.0);
        members.push(Member { address, place: None, waits_for: None });
        Escort { convoy: self.clone(), index: members.len() - 1, trail: VecDeque::new(), waits_until: None }
    }
}

/// One executor's part in a convoy.
pub(crate) struct Escort {
    convoy: Convoy,
    index: usize,
    /// Where it was at its last reads.
    trail: VecDeque<i64>,
    waits_until: Option<Instant>,
}

impl Escort {
    /// It is about to read at `place`, unless this says until when to wait.
    pub fn hold(&mut self, place: i64, now: Instant) -> Option<Instant> {
        let earlier =
            self.trail.front().copied().filter(|_| self.trail.len() == READS_AHEAD).map(|then| then.min(place));
        if self.publish(Some(place), earlier) {
            let until = *self.waits_until.get_or_insert(now + LONGEST_WAIT);
            if now < until {
                return Some(until);
            }
        }
        self.waits_until = None;
        self.trail.drain(..usize::from(earlier.is_some()));
        self.trail.push_back(place);
        None
    }

    /// It has nothing to read, so it holds no other back.
    pub fn rest(&mut self) {
        if !std::mem::take(&mut self.trail).is_empty() {
            self.publish(None, None);
        }
    }

    /// Says whether any is behind `waits_for`.
    fn publish(&self, place: Option<i64>, waits_for: Option<i64>) -> bool {
        let mut members = locked(&self.convoy.0);
        members[self.index].place = place;
        let hindmost = members.iter().filter_map(|member| member.place).min().unwrap_or(i64::MAX);
        members[self.index].waits_for = waits_for.filter(|time| *time > hindmost);
        for member in members.iter_mut() {
            member.waits_for.take_if(|time| *time <= hindmost).iter().for_each(|_| member.address.send(Message::Wake));
        }
        members[self.index].waits_for.is_some()
    }
}
