//! The bolt `join`: its settings, and how the fields of its two inputs make those of a result.

mod interval;
mod lookup;

use std::collections::BTreeMap;
use std::sync::Arc;

use gale_engine::{Batch, Code};
use gale_spec::{Description, Field, Incoming, Problems, Request, Slack, suggest};
use serde::Deserialize;

use crate::Claims;
use crate::timed::{self, Late};

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum JoinKind {
    #[default]
    Inner,
    Left,
    Lookup,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    kind: JoinKind,
    within: Option<Slack>,
    table: Option<String>,
    late: Option<Late>,
}

/// One input, as a key and the rest.
struct Side {
    key: Vec<usize>,
    rest: Vec<usize>,
    /// What the rest are called in a result.
    fields: Vec<Field>,
}

impl Side {
    /// As in SQL, such a key matches nothing.
    #[inline]
    fn has_null_key(&self, tuples: &Batch, row: usize) -> bool {
        self.key.iter().any(|column| tuples.columns()[*column].is_null(row))
    }
}

/// A result has the key, the rest of the left, and the rest of the right.
struct Layout {
    key: Vec<Field>,
    sides: [Side; 2],
}

impl Layout {
    fn of(bolt: &str, inputs: [&Incoming<'_>; 2], problems: &mut Problems) -> Option<Self> {
        let key_of = |input| timed::key_columns(bolt, input, "", problems);
        let [Some(left_key), Some(right_key)] = inputs.map(key_of) else { return None };
        let key: Vec<Field> = left_key.iter().map(|column| inputs[0].fields[*column].clone()).collect();
        let rest = |side: usize, key: &[usize]| {
            (0..inputs[side].fields.len()).filter(|column| !key.contains(column)).collect()
        };
        let rests: [Vec<usize>; 2] = [rest(0, &left_key), rest(1, &right_key)];
        let side = |side: usize, own_key| {
            let others = || rests[1 - side].iter().map(|column| &inputs[1 - side].fields[*column]).chain(&key);
            let name = |field: &Field| match others().any(|other| other.name == field.name) {
                true => timed::qualified(inputs[side], field),
                false => field.clone(),
            };
            let fields = rests[side].iter().map(|column| name(&inputs[side].fields[*column])).collect();
            Side { key: own_key, rest: rests[side].clone(), fields }
        };
        let layout = Self { sides: [side(0, left_key), side(1, right_key)], key };
        let results = layout.results();
        if let Some((_, field)) =
            results.iter().enumerate().find(|(place, field)| Field::position(&results, &field.name) != Some(*place))
        {
            problems.add(
                inputs[1].span,
                format!(
                    "two fields of the result would be called `{}`; rename one of them, or its component",
                    field.name
                ),
            );
        }
        Some(layout)
    }

    fn results(&self) -> Vec<Field> {
        [&self.key[..], &self.sides[0].fields, &self.sides[1].fields].concat()
    }
}

pub(crate) fn resolve(request: &Request<'_>, _: &mut Claims, problems: &mut Problems) -> Option<(Description, Code)> {
    let (settings, with): (Settings, _) = (request.with.decode(problems)?, request.with);
    let (needed, foreign, sort): (_, &[&str], _) = match settings.kind {
        JoinKind::Lookup => (("table", "the input that has the rows to look up"), &["within", "late"], "a lookup"),
        _ => {
            (("within", "how far apart in time two tuples may be, such as `10m`"), &["table"], "an inner or left join")
        }
    };
    if !with.may_have(needed.0) {
        problems.add(with.span, format!("{sort} needs `{}`: {}", needed.0, needed.1));
    }
    for (key, span, _) in with.entries().filter(|(key, ..)| foreign.contains(key)) {
        problems.add(span, format!("{sort} takes no `{key}`"));
    }
    let [first, second] = request.inputs? else {
        let message = format!("a join has two inputs, and `{}` has {}", request.name, request.inputs?.len());
        problems.add(request.node.span_of("inputs"), message);
        return None;
    };
    match settings.kind {
        JoinKind::Lookup => resolve_lookup(request, &settings.table?, [first, second], problems),
        _ => resolve_interval(request, &settings, [first, second], problems),
    }
}

fn resolve_lookup(
    request: &Request<'_>,
    table: &str,
    inputs: [&Incoming<'_>; 2],
    problems: &mut Problems,
) -> Option<(Description, Code)> {
    let (names, span) = (inputs.map(|input| input.name), request.with.span_of("table"));
    let unknown = || format!("`{}` has no input `{table}`; {}", request.name, suggest(table, names));
    let table_port = problems.accept(span, names.iter().position(|name| *name == table).ok_or_else(unknown))?;
    let layout = Layout::of(request.name, [inputs[1 - table_port], inputs[table_port]], problems)?;
    if layout.sides[1].fields.is_empty() {
        problems.add(span, format!("`{table}` has no field but the key, so there is nothing to look up"));
    }
    let port = |place: usize| gale_spec::Port {
        name: names[place].to_owned(),
        fields: inputs[place].fields.to_vec(),
        keyed: true,
        is_table: place == table_port,
        ..Default::default()
    };
    let table = inputs[table_port].fields;
    let description = Description {
        ports: vec![port(0), port(1)],
        port_per_input: true,
        streams: vec![gale_spec::Stream::default_with(layout.results())],
        keyed_state: layout.sides[1].rest.iter().map(|column| table[*column].clone()).collect(),
        ..Description::default()
    };
    let lookup = lookup::Lookup { layout: Arc::new(layout), table_port, op: Field::position(table, "op") };
    Some((description, Code::Bolt(Arc::new(lookup))))
}

fn resolve_interval(
    request: &Request<'_>,
    settings: &Settings,
    inputs: [&Incoming<'_>; 2],
    problems: &mut Problems,
) -> Option<(Description, Code)> {
    if let Some([timed, untimed]) =
        [inputs, [inputs[1], inputs[0]]].into_iter().find(|[one, other]| one.has_event_time && !other.has_event_time)
    {
        let message =
            format!("`{}` has an event time and `{}` has none, so give that a `time` too", timed.name, untimed.name);
        problems.add(untimed.span, message);
    }
    let layout = Layout::of(request.name, inputs, problems)?;
    let within = timed::duration(settings.within?.0, "within", request.with, problems);
    let design = interval::Design { layout, within, is_left: settings.kind == JoinKind::Left, late: settings.late };
    let kind = if design.is_left { "left" } else { "inner" };
    let description = Description {
        ports: inputs.map(|input| timed::port(input, true)).into(),
        port_per_input: true,
        streams: timed::streams(design.layout.results(), design.layout.results()),
        keyed_state: design.stored_fields(),
        entry_terms: BTreeMap::from([
            timed::key_term(&design.layout.key),
            ("$join".to_owned(), format!("kind: {kind}, on {} and {}", inputs[0].name, inputs[1].name)),
        ]),
        ..Description::default()
    };
    Some((description, Code::Bolt(Arc::new(interval::Factory(Arc::new(design))))))
}
