//! The bolt `window`: its settings, and the fields that follow from them.

mod aggregate;
mod bags;
mod datum;
mod folds;
mod instance;
mod merging;
mod shape;
mod slices;

use std::collections::BTreeMap;
use std::sync::Arc;

use gale_engine::Code;
use gale_spec::{Description, Field, Grouping, Incoming, Kind, Node, Period, Problems, Request};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Claims;
use crate::timed::{self, Late};
use aggregate::Aggregate;
use instance::{Design, Factory, Input};
use shape::Shape;

/// Each tuple may be in so many windows, and so cause as many results.
const MAX_OVERLAP: i64 = 1_000_000;
const MAX_AGGREGATES: usize = 256;
const BOUNDS: [&str; 2] = ["start", "end"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    size: Option<Period>,
    slide: Option<Period>,
    gap: Option<Period>,
    count: Option<u32>,
    aggregate: Option<IgnoredAny>,
    late: Option<Late>,
}

pub(crate) fn resolve(request: &Request<'_>, _: &mut Claims, problems: &mut Problems) -> Option<(Description, Code)> {
    let settings: Settings = request.with.decode(problems)?;
    let shape = settings.shape(request.with, problems);
    let inputs = request.inputs?;
    let (offered, keys) = (offered_fields(inputs, problems), key_columns(request.name, inputs, problems));
    let aggregates = read_aggregates(request.with, &offered, problems);
    let (shape, keys) = (shape?, keys?);

    let key: Vec<Field> = keys[0].iter().map(|column| inputs[0].fields[*column].clone()).collect();
    let rename = |field: &Field| {
        if BOUNDS.contains(&field.name.as_str()) { timed::qualified(&inputs[0], field) } else { field.clone() }
    };
    let mut results: Vec<Field> =
        key.iter().map(rename).chain(BOUNDS.map(|name| Field::new(name, Kind::Time))).collect();
    for aggregate in &aggregates {
        if Field::position(&results, &aggregate.name).is_some() {
            problems.add(aggregate.span, format!("a window's result has a field `{}` already", aggregate.name));
        }
        results.push(aggregate.result());
    }

    let input = |(input, key): (&Incoming<'_>, Vec<usize>)| Input { fields: input.fields.to_vec(), key };
    let design = Design {
        shape,
        late: settings.late,
        inputs: inputs.iter().zip(keys).map(input).collect(),
        key,
        offered,
        results,
        aggregates,
    };
    let terms = design.aggregates.iter().map(|aggregate| (aggregate.name.clone(), aggregate.to_string()));
    let may_be_late = !matches!(shape, Shape::Count(_)) && inputs.iter().any(|input| input.has_event_time);
    let description = Description {
        ports: inputs.iter().map(|input| timed::port(input, !design.key.is_empty())).collect(),
        port_per_input: true,
        streams: timed::streams(design.results.clone(), design.offered.clone()),
        keyed_state: design.stored_fields(),
        entry_terms: terms
            .chain([("$window".to_owned(), shape.to_string()), timed::key_term(&design.key)])
            .collect::<BTreeMap<_, _>>(),
        needs_late_reader: may_be_late && settings.late.is_none(),
        ..Description::default()
    };
    Some((description, Code::Bolt(Arc::new(Factory(Arc::new(design))))))
}

impl Settings {
    fn shape(&self, with: &Node, problems: &mut Problems) -> Option<Shape> {
        let (span, message) = match (self.size, self.slide, self.gap, self.count) {
            (Some(size), slide, None, None) => {
                let size = timed::duration(size.0, "size", with, problems);
                let slide = slide.map_or(size, |slide| timed::duration(slide.0, "slide", with, problems));
                if size / slide <= MAX_OVERLAP {
                    return Some(Shape::Time { size, slide });
                }
                (with.span_of("slide"), format!("`size` is past the limit of {MAX_OVERLAP} times `slide`"))
            }
            (None, None, Some(gap), None) => {
                return Some(Shape::Session { gap: timed::duration(gap.0, "gap", with, problems) });
            }
            (None, None, None, Some(0)) => (with.span_of("count"), "`count` must be at least 1".to_owned()),
            (None, None, None, Some(count)) => return Some(Shape::Count(count.into())),
            // One that is there has been refused already.
            (None, _, None, None) if ["size", "gap", "count"].iter().any(|key| with.may_have(key)) => return None,
            (None, Some(_), ..) => (with.span_of("slide"), "`slide` goes with `size`".to_owned()),
            _ => (
                with.span,
                "a window has exactly one of `size`, `gap` and `count`, as in `with: {size: 1m}`".to_owned(),
            ),
        };
        problems.add(span, message);
        None
    }
}

/// The fields of all the inputs.
fn offered_fields(inputs: &[Incoming<'_>], problems: &mut Problems) -> Vec<Field> {
    let mut offered: Vec<Field> = Vec::new();
    for (input, field) in inputs.iter().flat_map(|input| input.fields.iter().map(move |field| (input, field))) {
        match Field::position(&offered, &field.name).map(|place| offered[place].kind) {
            None => offered.push(field.clone()),
            Some(kind) if kind == field.kind => {}
            Some(kind) => problems
                .add(input.span, format!("`{}` is {kind} in one input and {} in another", field.name, field.kind)),
        }
    }
    offered
}

/// Each input's key, which under `global` has no fields.
fn key_columns(bolt: &str, inputs: &[Incoming<'_>], problems: &mut Problems) -> Option<Vec<Vec<usize>>> {
    let is_global = inputs.iter().all(|input| input.grouping.is_none_or(|grouping| *grouping == Grouping::Global));
    let key = |input: &Incoming<'_>| match is_global {
        true => input.grouping.map(|_| Vec::new()),
        false => timed::key_columns(bolt, input, ", or `global` on every input", problems),
    };
    inputs.iter().map(key).collect::<Vec<_>>().into_iter().collect()
}

fn read_aggregates(with: &Node, offered: &[Field], problems: &mut Problems) -> Vec<Aggregate> {
    let Some(node) = with.get("aggregate") else { return Vec::new() };
    if node.entries().count() > MAX_AGGREGATES {
        problems.add(node.span, format!("`aggregate` is past the limit of {MAX_AGGREGATES} entries"));
        return Vec::new();
    }
    let entries = node.expect_entries("a mapping of names to aggregates, such as `{hits: count}`", problems);
    let read = |(name, span, node): (&str, _, &Node)| {
        let text: String = node.decode(problems)?;
        problems.accept(node.span, Aggregate::parse(name, span, &text, offered))
    };
    entries.filter_map(read).collect()
}
