//! Puts a spec's components in order and makes a plan of them.

use crate::catalog::{Catalog, Request};
use crate::description::Role;
use crate::document::{Declared, Spec};
use crate::inputs::DeclaredInput;
use crate::plan::{Component, ComponentId, ERRORS, Grouping, LATE, Plan};
use crate::problem::{Problems, Span, SpecError, suggest};
use crate::time;
use crate::wiring::{self, Source};

/// Who waits for whom, by index among the declared components.
struct Graph<'a> {
    components: &'a [Declared],
    /// What each bolt reads, or which spouts each spout comes after.
    upstream: Vec<Vec<usize>>,
}

impl Spec {
    /// The plan, and the code for each of its components in the same order; or every fault.
    pub fn check<C: Catalog>(&self, catalog: &mut C) -> Result<(Plan, Vec<C::Code>), SpecError> {
        let mut problems = self.problems.clone();
        let mut graph = Graph { components: &self.components, upstream: vec![Vec::new(); self.components.len()] };
        graph.link_spouts(&mut problems);
        let links = graph.link_bolts(&mut problems);

        let mut ids: Vec<Option<ComponentId>> = vec![None; self.components.len()];
        let (mut components, mut code) = (Vec::<Component>::new(), Vec::new());
        for index in graph.order() {
            let declared = &self.components[index];
            let (Some((_, keys)), Some(request)) = (&declared.known, self.request(declared)) else { continue };
            let sources: Vec<Source<'_>> = (links[index].iter())
                .filter_map(|(input, from)| {
                    let id = ids[(*from)?]?;
                    Source::find(input, id, &components[id.0], &mut problems)
                })
                .collect();
            let is_whole = sources.len() == links[index].len() && (declared.role == Role::Spout || !sources.is_empty());
            let incoming: Vec<_> = sources.iter().map(Source::incoming).collect();
            let request = Request { inputs: is_whole.then_some(&incoming), ..request };
            let Some((description, found)) = catalog.resolve(&request, &mut problems) else {
                if problems.is_empty() {
                    let cause = "its fields depend on `${env:...}`, which is known only where it runs; use a param";
                    problems.add(declared.with.span, cause);
                }
                continue;
            };
            let Some(mut component) = wiring::wire(declared, keys, description, &sources, is_whole, &mut problems)
            else {
                continue;
            };
            if declared.role == Role::Spout {
                component.after = graph.upstream[index].iter().filter_map(|earlier| ids[*earlier]).collect();
            }
            if component.description.needs_late_reader {
                self.check_late_reader(declared, &mut problems);
            }
            check_direct_readers(&component, &components, &mut problems);
            ids[index] = Some(ComponentId(components.len()));
            components.push(component);
            code.push(found);
        }
        if problems.is_empty() {
            time::check_bases(&components, &mut problems);
        }
        if !problems.is_empty() {
            return Err(self.error(problems));
        }
        let (name, secrets) = (self.name.clone(), self.secrets.clone());
        let parsers = time::carry(&mut components);
        Ok((Plan { name, workers: self.workers, epoch: self.epoch, components, parsers, secrets }, code))
    }

    fn check_late_reader(&self, Declared { name, span, .. }: &Declared, problems: &mut Problems) {
        let mut inputs = self.components.iter().flat_map(|reader| &reader.inputs);
        if !inputs.any(|input| input.parts() == (name, Some(LATE))) {
            let message = format!(
                "nothing reads the tuples that come too late for `{name}`; have a bolt read `{name}.{LATE}`, or give `{LATE}: drop` under `with`"
            );
            problems.add(*span, message);
        }
    }
}

/// A sender names one task for a direct tuple, so it must mean the same in every reader.
fn check_direct_readers(reader: &Component, earlier: &[Component], problems: &mut Problems) {
    for input in reader.inputs.iter().filter(|input| input.grouping == Grouping::Direct) {
        let reads_it =
            |other: &&Component| other.inputs.iter().any(|its| (its.from, its.stream) == (input.from, input.stream));
        if let Some(other) = earlier.iter().filter(reads_it).find(|other| other.tasks != reader.tasks) {
            problems.add(
                reader.span,
                format!(
                    "`{}` and `{}` read the same direct stream, so they need the same number of tasks",
                    other.name, reader.name
                ),
            );
        }
    }
}

impl Graph<'_> {
    fn link_spouts(&mut self, problems: &mut Problems) {
        for (index, spout) in self.components.iter().enumerate().filter(|(_, component)| component.role == Role::Spout)
        {
            for (name, span) in spout.node.get("after").map_or(Vec::new(), |after| after.names(problems)) {
                match self.find(&name, span, problems) {
                    Some(other) if self.components[other].role == Role::Bolt => {
                        problems.add(span, format!("`after` names spouts, and `{name}` is a bolt"));
                    }
                    Some(other) => _ = self.link(other, index, span, problems),
                    None => {}
                }
            }
        }
    }

    /// Each component's inputs with `*.errors` spelt out, and the sender of each unless it is at fault.
    fn link_bolts(&mut self, problems: &mut Problems) -> Vec<Vec<(DeclaredInput, Option<usize>)>> {
        let is_wildcard = |input: &&DeclaredInput| input.parts() == ("*", Some(ERRORS));
        let mut links = vec![Vec::new(); self.components.len()];
        for (reader, bolt) in self.components.iter().enumerate() {
            if bolt.role == Role::Bolt
                && bolt.inputs.is_empty()
                && (problems.is_empty() || !bolt.node.may_have("inputs"))
            {
                problems.add(
                    bolt.span,
                    format!("the bolt `{}` reads nothing; give it `inputs`, such as `{{lines: shuffle}}`", bolt.name),
                );
            }
            for input in bolt.inputs.iter().filter(|input| !is_wildcard(input)) {
                let from = self.find(input.parts().0, input.span, problems);
                links[reader].push((input.clone(), from.filter(|from| self.link(*from, reader, input.span, problems))));
            }
        }
        for (reader, bolt) in self.components.iter().enumerate() {
            let Some(wildcard) = bolt.inputs.iter().find(is_wildcard) else { continue };
            let downstream = self.downstream_of(reader);
            for (from, sender) in self.components.iter().enumerate().filter(|(from, _)| !downstream[*from]) {
                let source = format!("{}.{ERRORS}", sender.name);
                if bolt.inputs.iter().all(|input| input.source != source) {
                    self.upstream[reader].push(from);
                    links[reader].push((DeclaredInput { source, ..wildcard.clone() }, Some(from)));
                }
            }
        }
        links
    }

    fn find(&self, name: &str, span: Span, problems: &mut Problems) -> Option<usize> {
        let names = self.components.iter().map(|component| component.name.as_str());
        let found = names.clone().position(|declared| declared == name);
        problems.accept(span, found.ok_or_else(|| format!("unknown component `{name}`; {}", suggest(name, names))))
    }

    /// Adds an edge, unless it would close a cycle.
    fn link(&mut self, from: usize, to: usize, span: Span, problems: &mut Problems) -> bool {
        let mut path = Vec::new();
        if self.trace(from, to, &mut vec![false; self.components.len()], &mut path) {
            let names: Vec<&str> =
                path.iter().chain([&to]).map(|index| self.components[*index].name.as_str()).collect();
            problems.add(span, format!("this makes a cycle: {}", names.join(" -> ")));
            return false;
        }
        self.upstream[to].push(from);
        true
    }

    /// Whether `origin` is `at` or upstream of it. If so, `path` leads from `origin` to `at`.
    fn trace(&self, at: usize, origin: usize, visited: &mut [bool], path: &mut Vec<usize>) -> bool {
        let is_new = !std::mem::replace(&mut visited[at], true);
        let reached =
            is_new && (at == origin || self.upstream[at].iter().any(|from| self.trace(*from, origin, visited, path)));
        if reached {
            path.push(at);
        }
        reached
    }

    fn downstream_of(&self, origin: usize) -> Vec<bool> {
        let mut reached = vec![false; self.components.len()];
        for index in self.order() {
            reached[index] = index == origin || self.upstream[index].iter().any(|from| reached[*from]);
        }
        reached
    }

    /// Each component after all that it waits for, and otherwise in the order of the file.
    fn order(&self) -> Vec<usize> {
        fn visit(graph: &Graph<'_>, at: usize, visited: &mut [bool], order: &mut Vec<usize>) {
            if !std::mem::replace(&mut visited[at], true) {
                graph.upstream[at].iter().for_each(|from| visit(graph, *from, visited, order));
                order.push(at);
            }
        }
        let (mut visited, mut order) = (vec![false; self.components.len()], Vec::new());
        (0..self.components.len()).for_each(|index| visit(self, index, &mut visited, &mut order));
        order
    }
}
