//! Event time in a plan: the `time` key, and which streams carry times and watermarks.
//!
//! Only what leads to a bolt that uses time carries any, so the rest pays nothing for it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;

use crate::description::{Field, Kind, Role, Stream};
use crate::node::Node;
use crate::plan::{Component, ComponentId, ID, SPLIT, TIME};
use crate::problem::{Problems, suggest};
use crate::units::{Period, Slack};

/// The index of the watermark of the tuples' own time. The others are for [`crate::Plan::parsers`].
pub const OWN_WATERMARK: usize = 0;

/// The event time of what a component emits.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventTime {
    /// The field that has it.
    pub field: String,
    /// How far a tuple may be behind the latest of its split.
    #[serde(default)]
    pub lag: Slack,
    /// How long a split must have had nothing before it stops holding time back.
    #[serde(default = "a_minute")]
    pub idle: Period,
}

fn a_minute() -> Period {
    Period(Duration::from_secs(60))
}

impl EventTime {
    pub(crate) fn check(&self, component: &str, node: &Node, streams: &[Stream], problems: &mut Problems) {
        let (name, span) = (&self.field, node.span_of("field"));
        let offered = || streams.iter().flat_map(|stream| &stream.fields);
        let named = || offered().filter(|field| field.name == *name);
        if named().next().is_none() {
            let hint = suggest(name, offered().map(|field| field.name.as_str()));
            problems.add(span, format!("`{component}` emits no field `{name}`; {hint}"));
        } else if let Some(Field { kind, .. }) = named().find(|field| field.kind != Kind::Time) {
            let hint = if matches!(kind, Kind::Int | Kind::Float) {
                "; `time-s` and `time-ms` read one from a number"
            } else {
                ""
            };
            problems.add(span, format!("`{name}` is {kind}, and must be a time{hint}"));
        }
    }
}

/// A watermark that comes of the clock would make every tuple with an earlier time late.
pub(crate) fn check_bases(components: &[Component], problems: &mut Problems) {
    for (component, is_traced) in components.iter().zip(traced(components)) {
        if component.time.is_some() && component.time_basis.is_empty() && !is_traced {
            let message = format!(
                "`{}` has `time`, but its tuples come of a window or a join on the clock's time; give `time` to a component before that",
                component.name
            );
            problems.add(component.span, message);
        }
    }
}

/// Adds Gale's own fields to the streams and inputs that need them, and returns the plan's parsers.
pub(crate) fn carry(components: &mut [Component]) -> Vec<ComponentId> {
    let is_traced = traced(components);
    let mut parsers = Vec::new();
    // For each stream of each component, the watermarks that its readers need.
    let mut wanted: Vec<Vec<BTreeSet<usize>>> =
        components.iter().map(|component| vec![BTreeSet::new(); component.streams.len()]).collect();
    for (id, component) in components.iter_mut().enumerate().rev() {
        for (stream, wanted) in component.streams.iter_mut().zip(&wanted[id]) {
            stream
                .fields
                .extend(wanted.last().filter(|last| **last != OWN_WATERMARK).map(|_| Field::new(SPLIT, Kind::Int)));
            stream.fields.extend(wanted.get(&OWN_WATERMARK).map(|_| Field::new(TIME, Kind::Time)));
        }
        let mut needs: BTreeSet<usize> = wanted[id].iter().flatten().copied().collect();
        component.watermarks = needs.iter().copied().collect();
        if component.role == Role::Bolt && component.time.is_some() && is_traced[id] && needs.remove(&OWN_WATERMARK) {
            parsers.push(ComponentId(id));
            needs.insert(parsers.len());
        }
        needs.extend(component.description.uses_time().then_some(OWN_WATERMARK));
        for input in &mut component.inputs {
            input.watermarks = needs
                .iter()
                .copied()
                .filter(|it| {
                    if *it == OWN_WATERMARK {
                        input.sets_time
                    } else {
                        !component.description.ports[input.port].is_aside()
                    }
                })
                .collect();
            wanted[input.from.0][input.stream].extend(&input.watermarks);
            let reads_time = Field::position(&component.description.ports[input.port].fields, TIME).is_some();
            wanted[input.from.0][input.stream].extend(reads_time.then_some(OWN_WATERMARK));
        }
    }
    lay_out_inputs(components);
    parsers
}

/// For each component, whether its tuples come of single tuples of some spout's splits.
fn traced(components: &[Component]) -> Vec<bool> {
    let mut is_traced: Vec<bool> = Vec::new();
    for component in components {
        let inputs = || component.inputs.iter().filter(|input| !component.description.ports[input.port].is_aside());
        let waits_for_time = component.description.has_entries()
            || (component.timers.iter().any(|timer| !timer.is_on_clock) && !component.time_basis.is_empty());
        let is_fed = inputs().next().is_some() && inputs().all(|input| is_traced[input.from.0]);
        is_traced.push(component.role == Role::Spout || (is_fed && !waits_for_time));
    }
    is_traced
}

fn lay_out_inputs(components: &mut [Component]) {
    for id in 0..components.len() {
        let (senders, [component, ..]) = components.split_at_mut(id) else { continue };
        for input in &mut component.inputs {
            let read = &component.description.ports[input.port].fields;
            input.fields = senders[input.from.0].streams[input.stream].fields.clone();
            input.fields.extend(Field::position(read, ID).map(|_| Field::new(ID, Kind::String)));
            let column = |name| Field::position(&input.fields, name).expect("the port was fitted to the stream");
            input.columns = Field::names(read).map(column).collect();
        }
    }
}
