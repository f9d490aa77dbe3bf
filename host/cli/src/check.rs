//! `gale check`: says what each component of a sound spec emits.

use gale_cluster::Catalog;
use gale_spec::{Component, Spec, Stream};
use serde_json::json;

use crate::arguments::SpecArguments;
use crate::exit::Exit;
use crate::terminal;

pub fn check(SpecArguments { path, params }: &SpecArguments, as_json: bool) -> Result<(), Exit> {
    let (spec, runtime) = (Spec::load(path, &params.set)?, gale_cluster::runtime()?);
    let plan = Catalog::new(runtime.handle().clone())?.check(&spec)?.plan;
    if as_json {
        let describe = |component: &Component| {
            let facts = json!({"role": component.role, "executors": component.executors, "tasks": component.tasks, "streams": component.streams});
            (component.name.clone(), facts)
        };
        let components: serde_json::Map<_, _> = plan.components.iter().map(describe).collect();
        return terminal::print(&json!({"name": plan.name, "components": components}).to_string());
    }
    let width = plan.components.iter().map(|component| component.name.chars().count()).max().unwrap_or(0);
    let mut lines = vec![format!("{}: `{}` is ready to run", path.display(), plan.name)];
    for component in &plan.components {
        let streams: Vec<String> = component.streams[..component.errors_stream()].iter().map(show).collect();
        let emits = if streams.is_empty() { String::new() } else { format!("emits {}", streams.join(", ")) };
        lines.push(
            format!("  {:5} {:width$}  {emits}", component.role.to_string(), component.name).trim_end().to_owned(),
        );
    }
    terminal::print(&lines.join("\n"))
}

fn show(stream: &Stream) -> String {
    let fields: Vec<String> = stream.fields.iter().map(|field| format!("{}: {}", field.name, field.kind)).collect();
    let name = if stream.name == Stream::DEFAULT { String::new() } else { format!("{} ", stream.name) };
    gale_engine::printable(&format!("{name}{{{}}}", fields.join(", ")))
}
