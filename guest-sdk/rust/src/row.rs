//! State of one row: a task's, every task's, or a spout's position in a split.

use std::ops::{Deref, DerefMut};

use crate::column::Reader;
use crate::describe::Description;
use crate::error::Result;
use crate::frame::{Frame, Param};
use crate::tuple::{State, one_row, read_state};

struct Row<S> {
    state: Box<S>,
    is_changed: bool,
    /// The handler can fail, and has changed nothing yet.
    must_save: bool,
    /// Its memory is used again for each tuple.
    saved: Option<S>,
}

impl<S: State> Row<S> {
    fn begin(frame: &mut Frame) -> Result<Self> {
        let state = match (frame.row.decoded.take(), &frame.row.saved) {
            (Some(decoded), _) => decoded.downcast().expect("every handler takes the same type of state"),
            (None, Some(saved)) => Box::new(read_state(&Reader::all(saved, S::FIELDS), 0)?),
            (None, None) => Box::default(),
        };
        Ok(Self { state, is_changed: false, must_save: false, saved: None })
    }

    #[inline(always)]
    fn change(&mut self) -> &mut S {
        if std::mem::take(&mut self.must_save) {
            self.saved.get_or_insert_default().clone_from(&self.state);
        }
        self.is_changed = true;
        &mut self.state
    }

    fn undo(&mut self) {
        if !self.must_save
            && let Some(saved) = self.saved.take()
        {
            *self.state = saved;
        }
    }

    fn finish(self, frame: &mut Frame) {
        frame.row.changed = self.is_changed.then(|| one_row(&*self.state));
        frame.row.decoded = Some(self.state);
    }
}

macro_rules! row_state {
    ($(#[$doc:meta])* $name:ident, $key:literal, writes_broadcast: $is_broadcast:literal) => {
        $(#[$doc])*
        pub struct $name<S>(Row<S>);

        impl<S: State> Deref for $name<S> {
            type Target = S;

            #[inline(always)]
            fn deref(&self) -> &S {
                &self.0.state
            }
        }

        impl<S: State> DerefMut for $name<S> {
            #[inline(always)]
            fn deref_mut(&mut self) -> &mut S {
                self.0.change()
            }
        }

        impl<S: State> Param for $name<S> {
            fn describe(description: &mut Description, _: &'static str, is_mutable: bool) {
                description.set_row($key, S::FIELDS);
                if $is_broadcast && is_mutable {
                    description.ports.last_mut().expect("only a port's handler writes broadcast state").is_broadcast = true;
                }
            }

            #[inline(always)]
            fn begin(frame: &mut Frame, _: &[&'static str]) -> Result<Self> {
                Row::begin(frame).map(Self)
            }

            #[inline(always)]
            fn enter(&mut self, _: usize, can_fail: bool) {
                self.0.must_save = can_fail;
            }

            fn undo(&mut self) {
                self.0.undo();
            }

            #[inline(always)]
            fn finish(self, frame: &mut Frame) {
                self.0.finish(frame);
            }
        }
    };
}

row_state! {
    /// A bolt's state for this task. It reads as `S`, and starts as the `Default`.
    TaskState, "task-state", writes_broadcast: false
}

row_state! {
    /// Task state that is the same in every task. A port whose handler takes it as `&mut` must be
    /// read with the `all` grouping; every other handler takes it as `&`.
    Broadcast, "task-state", writes_broadcast: true
}

row_state! {
    /// How far a spout has read in the split at hand. It reads as `S`, and starts as the `Default`.
    Position, "position", writes_broadcast: false
}
