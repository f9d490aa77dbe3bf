//! Fits one component's description to the streams that the spec gives it.

use crate::catalog::Incoming;
use crate::description::{Description, Field, Kind, Port, Stream};
use crate::document::{ComponentKeys, Declared, Deliver};
use crate::inputs::{DeclaredInput, GroupingName};
use crate::node::Node;
use crate::plan::{self, Component, ComponentId, Grouping, ID, Input};
use crate::problem::{Problems, Span, suggest};

/// An input, and the stream that it names.
pub(crate) struct Source<'a> {
    input: &'a DeclaredInput,
    from: ComponentId,
    index: usize,
    stream: &'a Stream,
}

impl<'a> Source<'a> {
    pub fn find(
        input: &'a DeclaredInput,
        from: ComponentId,
        sender: &'a Component,
        problems: &mut Problems,
    ) -> Option<Self> {
        let name = input.parts().1.unwrap_or(Stream::DEFAULT);
        let names = sender.streams.iter().map(|stream| stream.name.as_str());
        let index = names.clone().position(|declared| declared == name);
        let unknown = || format!("`{}` has no stream `{name}`; {}", sender.name, suggest(name, names));
        let index = problems.accept(input.span, index.ok_or_else(unknown))?;
        Some(Self { input, from, index, stream: &sender.streams[index] })
    }

    pub fn incoming(&self) -> Incoming<'a> {
        Incoming { name: &self.input.source, fields: &self.stream.fields }
    }

    fn column(&self, name: &str) -> Result<usize, String> {
        let fields = &self.stream.fields;
        Field::position(fields, name).ok_or_else(|| {
            format!("`{}` has no field `{name}`; {}", self.input.source, suggest(name, Field::names(fields)))
        })
    }

    fn key(&self, problems: &mut Problems) -> Option<Vec<usize>> {
        let key_column = |name: &str| match self.column(name)? {
            column if self.stream.fields[column].kind == Kind::Json => {
                Err(format!("`{name}` is json, which cannot be a key, since equal values may be spelt differently"))
            }
            column => Ok(column),
        };
        all(self.input.key.iter().map(|(name, span)| problems.accept(*span, key_column(name))))
    }

    fn grouping(&self, problems: &mut Problems) -> Option<Grouping> {
        let (source, span) = (&self.input.source, self.input.grouping_span);
        let name = self.input.grouping?;
        match (self.stream.direct, name == GroupingName::Direct) {
            (true, false) => problems
                .add(span, format!("`{source}` names the task for each tuple, so its grouping must be `direct`")),
            (false, true) => problems.add(
                span,
                format!("`direct` needs a sender that names the task for each tuple, and `{source}` does not"),
            ),
            _ => {}
        }
        Some(match name {
            GroupingName::Shuffle => Grouping::Shuffle,
            GroupingName::LocalOrShuffle | GroupingName::None => Grouping::LocalOrShuffle,
            GroupingName::Fields => Grouping::Fields(self.key(problems)?),
            GroupingName::PartialKey => Grouping::PartialKey(self.key(problems)?),
            GroupingName::All => Grouping::All,
            GroupingName::Global => Grouping::Global,
            GroupingName::Direct => Grouping::Direct,
        })
    }

    fn port(&self, bolt: &str, position: usize, description: &Description, problems: &mut Problems) -> Option<usize> {
        let Some((name, span)) = &self.input.port else {
            return Some(if description.port_per_input { position } else { 0 });
        };
        let names = description.ports.iter().filter(|_| !description.port_per_input).map(|port| port.name.as_str());
        let found = names.clone().position(|port| port == name);
        problems.accept(*span, found.ok_or_else(|| format!("`{bolt}` has no port `{name}`; {}", suggest(name, names))))
    }

    /// The stream's columns for the port's fields.
    fn fit(&self, bolt: &str, port: &Port, is_committed: bool, problems: &mut Problems) -> Option<Vec<usize>> {
        let (source, span) = (&self.input.source, self.input.grouping_span);
        match self.input.grouping {
            Some(grouping) if port.keyed && grouping != GroupingName::Fields => {
                problems.add(span, format!("`{bolt}` keeps keyed state, so it needs a `fields` grouping, such as `{source}: {{fields: [FIELD]}}`"));
            }
            Some(grouping) if port.broadcast && grouping != GroupingName::All => {
                problems.add(
                    span,
                    format!(
                        "the port `{}` of `{bolt}` writes broadcast state, so its grouping must be `all`",
                        port.name
                    ),
                );
            }
            _ => {}
        }
        let column = |Field { name, kind }: &Field| {
            match (name == ID, is_committed && *kind == Kind::String) {
                (true, true) => return Ok(self.stream.fields.len()),
                (true, false) => {
                    return Err(format!("`{bolt}` reads `{ID}`, which is a string that needs `deliver: committed`"));
                }
                _ => {}
            }
            let column = self.column(name).map_err(|cause| format!("`{bolt}` reads `{name}`, but {cause}"))?;
            match self.stream.fields[column].kind {
                emitted if emitted == *kind => Ok(column),
                emitted => Err(format!("`{bolt}` reads `{name}` as {kind}, but `{source}` emits it as {emitted}")),
            }
        };
        all(port.fields.iter().map(|field| problems.accept(self.input.span, column(field))))
    }
}

/// As `collect`, but it goes on past a `None`, so that every fault is reported.
fn all<T>(results: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}

/// The component, unless a fault leaves its streams unknown. `is_whole` says that no input is
/// missing from `sources`.
pub(crate) fn wire(
    declared: &Declared,
    keys: &ComponentKeys,
    description: Description,
    sources: &[Source<'_>],
    is_whole: bool,
    problems: &mut Problems,
) -> Option<Component> {
    let name = &declared.name;
    let is_committed = keys.deliver.map_or(description.prefers_committed, |deliver| deliver == Deliver::Committed);
    let (mut inputs, mut key, mut fed) = (Vec::new(), None, vec![false; description.ports.len()]);
    for (position, source) in sources.iter().enumerate() {
        let grouping = source.grouping(problems);
        let Some(port) = source.port(name, position, &description, problems) else {
            fed.fill(true);
            continue;
        };
        fed[port] = true;
        let columns = source.fit(name, &description.ports[port], is_committed, problems);
        if let (true, Some(Grouping::Fields(columns))) = (description.ports[port].keyed, &grouping) {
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
        if let (Some(grouping), Some(columns)) = (grouping, columns) {
            let mut fields = source.stream.fields.clone();
            fields.extend(columns.contains(&fields.len()).then(|| Field::new(ID, Kind::String)));
            let (name, from, stream) = (source.input.source.clone(), source.from, source.index);
            inputs.push(Input { name, from, stream, grouping, port, fields, columns });
        }
    }
    for (port, _) in description.ports.iter().zip(fed).filter(|(_, fed)| is_whole && !fed) {
        let message = format!("no input goes to the port `{0}` of `{name}`; add `port: {0}` to one", port.name);
        problems.add(declared.node.span_of("inputs"), message);
    }
    if keys.tick.is_some() && !description.ticks {
        problems.add(declared.node.span_of("tick"), format!("`{name}` has no tick handler"));
    }
    let mut streams = description.streams.clone();
    if let Some(keep) = declared.node.get("keep").filter(|keep| !keep.is_null()) {
        is_whole.then(|| add_kept_fields(name, keep, sources, &mut streams, problems))?;
    }
    streams.push(plan::errors_stream());
    Some(Component {
        name: name.clone(),
        span: declared.span,
        role: declared.role,
        executors: declared.executors,
        tasks: declared.tasks,
        hosts: declared.hosts.clone(),
        description,
        streams,
        inputs,
        key: key.map_or(Vec::new(), |(_, fields)| fields),
        is_committed,
        rate: keys.rate,
        after: Vec::new(),
        tick: keys.tick.map(|tick| tick.0),
        retry: keys.retry,
    })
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
