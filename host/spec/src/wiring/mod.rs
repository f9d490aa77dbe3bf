//! Fits one component's description to the streams that the spec gives it.

mod source;

use crate::description::{Description, Field, Kind, Port, Stream};
use crate::document::{ComponentKeys, Declared, Deliver};
use crate::node::Node;
use crate::plan::{self, Component, Grouping, Input, REPEAT, TIME, Timer, WRITTEN};
use crate::problem::{Problems, Span, suggest};
pub(crate) use source::Source;
use source::{all, column_for};

/// The component, unless a fault leaves its streams unknown. `is_whole` says that no input is
/// missing from `sources`.
pub(crate) fn wire(
    declared: &Declared,
    keys: &ComponentKeys,
    mut description: Description,
    sources: &[Source<'_>],
    is_whole: bool,
    problems: &mut Problems,
) -> Option<Component> {
    let name = &declared.name;
    let is_committed = keys.deliver.map_or(description.prefers_committed, |deliver| deliver == Deliver::Committed);
    let (inputs, key) = wire_inputs(declared, &description, sources, is_committed, is_whole, problems);
    if keys.tick.is_some() && !description.ticks {
        problems.add(declared.node.span_of("tick"), format!("`{name}` has no tick handler"));
    }
    let mut streams = description.streams.clone();
    if let Some(field) = streams.iter().flat_map(|stream| &stream.fields).find(|field| field.is_stamp()) {
        problems.add(declared.with.span, format!("the field name `{}` is Gale's own", field.name));
    }
    if let Some(keep) = declared.node.get("keep").filter(|keep| !keep.is_null()) {
        if description.has_entries() {
            problems.add(keep.span, format!("`{name}` makes each result of many tuples, so it can keep no fields"));
        }
        is_whole.then(|| add_kept_fields(name, keep, sources, &mut streams, problems))?;
    }
    if let Some((time, node)) = keys.time.as_ref().zip(declared.node.get("time")) {
        time.check(name, node, &streams, problems);
    }
    streams.push(plan::errors_stream());
    let timers = key.as_ref().map_or(Vec::new(), |key| wire_timers(declared, &description, key, problems));
    let has_timer = timers.iter().any(|timer| !timer.is_on_clock);
    description.keyed_state.extend(has_timer.then(|| Field::new(REPEAT, Kind::Time)));
    let sets_time =
        |source: &&Source<'_>| inputs.iter().any(|input| input.sets_time && input.name == source.input.source);
    let time_basis = sources.iter().filter(sets_time).flat_map(|source| source.time_basis.clone()).collect();
    if keys.ttl.is_some() {
        add_ttl(declared, &mut description, problems);
    }
    Some(Component {
        name: name.clone(),
        span: declared.span,
        role: declared.role,
        executors: declared.executors,
        tasks: declared.tasks,
        hosts: declared.hosts.clone(),
        time_basis,
        description,
        streams,
        inputs,
        key: key.unwrap_or_default(),
        is_committed,
        rate: keys.rate,
        after: Vec::new(),
        tick: keys.tick.map(|tick| tick.0),
        retry: keys.retry,
        time: keys.time.clone(),
        watermarks: Vec::new(),
        timers,
        ttl: keys.ttl.map(|ttl| ttl.0),
    })
}

/// The inputs, whose fields are laid out once the whole plan is known, and the key if there is one.
fn wire_inputs(
    declared: &Declared,
    description: &Description,
    sources: &[Source<'_>],
    is_committed: bool,
    is_whole: bool,
    problems: &mut Problems,
) -> (Vec<Input>, Option<Vec<Field>>) {
    let name = &declared.name;
    let (mut inputs, mut key, mut fed) = (Vec::new(), None, vec![false; description.ports.len()]);
    let mut ranks = Vec::new();
    for (position, source) in sources.iter().enumerate() {
        let Some(port) = source.port(name, position, description, problems) else {
            fed.fill(true);
            continue;
        };
        fed[port] = true;
        source.fit(name, &description.ports[port], is_committed, problems);
        let Some(grouping) = source.grouping.clone() else { continue };
        if let (true, Grouping::Fields(columns)) = (description.ports[port].keyed, &grouping) {
            let fields: Vec<Field> = columns.iter().map(|column| source.stream.fields[*column].clone()).collect();
            let (first, first_fields) = key.get_or_insert((&source.input.source, fields.clone()));
            let (kinds, expected) = (Field::kinds(&fields), &Field::kinds(first_fields));
            if *expected != kinds {
                let show = |kinds: &[Kind]| kinds.iter().map(Kind::to_string).collect::<Vec<_>>().join(", ");
                let message = format!(
                    "this key is [{}], but that of `{first}` is [{}], and they share the state of `{name}`",
                    show(&kinds),
                    show(expected)
                );
                problems.add(source.input.grouping_span, message);
            }
        }
        ranks.push((!description.ports[port].is_aside(), !source.time_basis.is_empty()));
        inputs.push(Input {
            name: source.input.source.clone(),
            from: source.from,
            stream: source.index,
            grouping,
            port,
            fields: Vec::new(),
            columns: Vec::new(),
            sets_time: false,
            watermarks: Vec::new(),
        });
    }
    // Rules and tables have no say beside other inputs, and neither has a clock beside event time.
    inputs.iter_mut().zip(&ranks).for_each(|(input, rank)| input.sets_time = Some(rank) == ranks.iter().max());
    for (port, _) in description.ports.iter().zip(fed).filter(|(port, fed)| is_whole && !fed && !port.is_timer()) {
        let message = format!("no input goes to the port `{0}` of `{name}`; add `port: {0}` to one", port.name);
        problems.add(declared.node.span_of("inputs"), message);
    }
    (inputs, key.map(|(_, fields)| fields))
}

fn wire_timers(declared: &Declared, description: &Description, key: &[Field], problems: &mut Problems) -> Vec<Timer> {
    let fields = [key, &[Field::new(TIME, Kind::Time)]].concat();
    let wire = |(index, port): (usize, &Port)| {
        let column = |field| column_for(&declared.name, field, "its timer, which has only the key,", &fields);
        Some(Timer {
            is_on_clock: port.name == plan::CLOCK_TIMER,
            state_column: Field::position(&description.keyed_state, &port.name)?,
            port: index,
            columns: all(port
                .fields
                .iter()
                .map(|field| problems.accept(declared.node.span_of("inputs"), column(field))))?,
            fields: fields.clone(),
            key: (0..key.len()).collect(),
        })
    };
    description.ports.iter().enumerate().filter(|(_, port)| port.is_timer()).filter_map(wire).collect()
}

fn add_ttl(declared: &Declared, description: &mut Description, problems: &mut Problems) {
    let (name, span) = (&declared.name, declared.node.span_of("ttl"));
    if description.has_entries() {
        problems.add(span, format!("`{name}` frees its state by itself, so it takes no `ttl`"));
    } else if description.keyed_state.is_empty() {
        problems.add(span, format!("`ttl` is for keyed state, and `{name}` has none"));
    }
    description.keyed_state.push(Field::new(WRITTEN, Kind::Time));
}

/// Under `keep: all`, a field that the bolt emits itself wins. Naming one is a fault.
fn add_kept_fields(bolt: &str, keep: &Node, sources: &[Source<'_>], streams: &mut [Stream], problems: &mut Problems) {
    if streams.is_empty() {
        return problems.add(keep.span, format!("`{bolt}` emits nothing to keep fields on"));
    }
    let offered = || sources.iter().flat_map(|source| &source.stream.fields);
    let is_all = keep.text() == Some("all");
    let names: Vec<(String, Span)> =
        if is_all { offered().map(|field| (field.name.clone(), keep.span)).collect() } else { keep.names(problems) };
    for (name, span) in names {
        let Some(field) = offered().find(|field| field.name == name) else {
            let hint = suggest(&name, offered().map(|field| field.name.as_str()));
            problems.add(span, format!("no input of `{bolt}` has a field `{name}`; {hint}"));
            continue;
        };
        let mut lacking =
            streams.iter_mut().filter(|stream| Field::position(&stream.fields, &name).is_none()).peekable();
        let other = offered().find(|other| other.name == name && other.kind != field.kind);
        match (lacking.peek(), other) {
            (None, _) if !is_all => problems.add(span, format!("`{bolt}` emits a field `{name}` of its own")),
            (Some(_), Some(other)) => {
                problems.add(span, format!("`{name}` is {} in one input and {} in another", field.kind, other.kind))
            }
            _ => {}
        }
        lacking.for_each(|stream| stream.fields.push(field.clone()));
    }
}
