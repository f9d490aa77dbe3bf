//! A sink's `columns`: which fields it writes, under which names.

use gale_spec::{Description, Field, Kind, Port, Problems, Request, Span, suggest};

/// Inputs may differ in their fields. The columns are those of all, and are null where one lacks them.
#[derive(Clone)]
pub(crate) struct Layout {
    pub(super) names: Vec<String>,
    pub(super) kinds: Vec<Kind>,
    /// For each port and each column, its place among the port's fields.
    pub(super) ports: Vec<Vec<Option<usize>>>,
}

impl Layout {
    /// The layout, and the description of a bolt that reads just what it writes.
    pub fn read(request: &Request<'_>, problems: &mut Problems) -> Option<(Self, Description)> {
        let inputs = request.inputs?;
        let offered = || inputs.iter().flat_map(|input| input.fields);
        let mut columns: Vec<(String, &Field)> = Vec::new();
        match chosen(request, problems) {
            None => offered().for_each(|field| {
                if columns.iter().all(|(name, _)| *name != field.name) {
                    columns.push((field.name.clone(), field));
                }
            }),
            Some(chosen) => {
                for (name, from, span) in chosen {
                    let unknown = || {
                        format!(
                            "no input of `{}` has a field `{from}`; {}",
                            request.name,
                            suggest(&from, offered().map(|field| field.name.as_str()))
                        )
                    };
                    let field = problems.accept(span, offered().find(|field| field.name == from).ok_or_else(unknown));
                    columns.extend(field.map(|field| (name, field)));
                }
            }
        }
        let mut layout =
            Self { names: Vec::new(), kinds: columns.iter().map(|(_, field)| field.kind).collect(), ports: Vec::new() };
        let mut description = Description { port_per_input: true, ..Description::default() };
        for input in inputs {
            let mut port = Port { name: input.name.to_owned(), ..Port::default() };
            let place = |(_, wanted): &(String, &Field)| {
                port.fields.push(input.fields[Field::position(input.fields, &wanted.name)?].clone());
                Some(port.fields.len() - 1)
            };
            layout.ports.push(columns.iter().map(place).collect());
            description.ports.push(port);
        }
        layout.names = columns.into_iter().map(|(name, _)| name).collect();
        Some((layout, description))
    }
}

/// Each column's name, its field and the place of that, from `{NAME: FIELD}` or `[FIELD]`.
fn chosen(request: &Request<'_>, problems: &mut Problems) -> Option<Vec<(String, String, Span)>> {
    let columns = request.with.get("columns").filter(|columns| !columns.is_null())?;
    let chosen: Vec<_> = match columns.is_map() {
        true => columns
            .entries()
            .filter_map(|(name, _, field)| Some((name.to_owned(), field.decode(problems)?, field.span)))
            .collect(),
        false => columns.names(problems).into_iter().map(|(name, span)| (name.clone(), name, span)).collect(),
    };
    if chosen.is_empty() && problems.is_empty() {
        problems.add(columns.span, "`columns` needs at least one field");
    }
    Some(chosen)
}
