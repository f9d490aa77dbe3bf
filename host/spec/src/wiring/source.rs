//! One input of a bolt, checked against the stream that it names.

use std::collections::BTreeSet;

use crate::catalog::Incoming;
use crate::description::{Description, Field, Kind, Port, Stream};
use crate::inputs::{DeclaredInput, GroupingName};
use crate::plan::{Component, ComponentId, Grouping, ID, TIME};
use crate::problem::{Problems, suggest};

/// An input, and the stream that it names.
pub(crate) struct Source<'a> {
    pub(super) input: &'a DeclaredInput,
    pub(super) from: ComponentId,
    pub(super) index: usize,
    pub(super) stream: &'a Stream,
    pub(super) time_basis: BTreeSet<String>,
    /// `None` after a fault.
    pub(super) grouping: Option<Grouping>,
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
        let (stream, time_basis) = (&sender.streams[index], sender.emitted_basis());
        let source = Self { input, from, index, stream, time_basis, grouping: None };
        Some(Self { grouping: source.read_grouping(problems), ..source })
    }

    pub fn incoming(&self) -> Incoming<'_> {
        Incoming {
            name: &self.input.source,
            fields: &self.stream.fields,
            grouping: self.grouping.as_ref(),
            span: self.input.grouping_span,
            has_event_time: !self.time_basis.is_empty(),
        }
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

    fn read_grouping(&self, problems: &mut Problems) -> Option<Grouping> {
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

    pub(super) fn port(
        &self,
        bolt: &str,
        position: usize,
        description: &Description,
        problems: &mut Problems,
    ) -> Option<usize> {
        let Some((name, span)) = &self.input.port else {
            return Some(if description.port_per_input { position } else { 0 });
        };
        let open =
            || description.ports.iter().enumerate().filter(|(_, port)| !description.port_per_input && !port.is_timer());
        let (found, names) = (open().find(|(_, port)| port.name == *name), open().map(|(_, port)| port.name.as_str()));
        let found = found.map(|(index, _)| index);
        problems.accept(*span, found.ok_or_else(|| format!("`{bolt}` has no port `{name}`; {}", suggest(name, names))))
    }

    /// Checks that the stream has what the port needs.
    pub(super) fn fit(&self, bolt: &str, port: &Port, is_committed: bool, problems: &mut Problems) {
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
        for field in &port.fields {
            let fits = match field.name.as_str() {
                ID if is_committed && field.kind == Kind::String => Ok(()),
                ID => Err(format!("`{bolt}` reads `{ID}`, which is a string that needs `deliver: committed`")),
                TIME if field.kind == Kind::Time => Ok(()),
                TIME => Err(format!("`{bolt}` reads `{TIME}` as {}, and it is a time", field.kind)),
                _ => column_for(bolt, field, &format!("`{source}`"), &self.stream.fields).map(drop),
            };
            problems.accept(self.input.span, fits);
        }
    }
}

/// Where a field that `bolt` reads is among those of `source`.
pub(super) fn column_for(
    bolt: &str,
    Field { name, kind }: &Field,
    source: &str,
    fields: &[Field],
) -> Result<usize, String> {
    let Some(column) = Field::position(fields, name) else {
        let hint = suggest(name, Field::names(fields));
        return Err(format!("`{bolt}` reads `{name}`, but {source} has no field `{name}`; {hint}"));
    };
    match fields[column].kind {
        emitted if emitted == *kind => Ok(column),
        emitted => Err(format!("`{bolt}` reads `{name}` as {kind}, but {source} emits it as {emitted}")),
    }
}

/// As `collect`, but it goes on past a `None`, so that every fault is reported.
pub(super) fn all<T>(results: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}
