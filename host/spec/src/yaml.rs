//! From YAML text to a tree of nodes, within limits that hold after aliases are expanded.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::node::{Content, Entry, Node, Scalar};
use crate::problem::{Problems, Span};

const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 100_000;
pub(crate) const MAX_EXPANDED_BYTES: usize = 16 << 20;

/// How much there is in a node and all below it.
#[derive(Clone, Copy, Default)]
struct Weight {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

/// A list or mapping whose end is still to come.
struct Open {
    span: Span,
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
    before: Weight,
    deepest_child: usize,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Weight)>,
    total: Weight,
    root: Option<Node>,
}

/// The document's root, or `None` after a fault that leaves nothing to check.
pub(crate) fn parse(text: &str, problems: &mut Problems) -> Option<Node> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, place) = match event {
            Ok(parsed) => parsed,
            Err(error) => {
                let span = Span { line: error.marker().line().max(1), column: error.marker().col() + 1, width: 1 };
                problems.add(span, syntax_message(error.info(), text, span));
                return None;
            }
        };
        let (start, end) = (place.start, place.end);
        let width = if start.line() == end.line() { end.col().saturating_sub(start.col()) } else { 1 };
        let span = Span { line: start.line().max(1), column: start.col() + 1, width };
        let taken = builder.take(event, span, problems);
        problems.accept(span, taken)?;
    }
    Some(builder.root.unwrap_or(Node { span: Span::START, content: Content::Null }))
}

fn syntax_message(cause: &str, text: &str, span: Span) -> String {
    let line = text.lines().nth(span.line - 1).unwrap_or_default();
    let bare_param = line.match_indices("${").any(|(at, _)| line[..at].matches(['"', '\'']).count().is_multiple_of(2));
    let hint = if bare_param { "; inside `{ }` or `[ ]`, a value with `${...}` needs quotes" } else { "" };
    format!("this is not YAML: {cause}{hint}")
}

impl Builder {
    fn take(&mut self, event: Event<'_>, span: Span, problems: &mut Problems) -> Result<(), String> {
        match event {
            Event::Scalar(.., Some(tag)) | Event::SequenceStart(_, Some(tag)) | Event::MappingStart(_, Some(tag))
                if !tag.is_yaml_core_schema() =>
            {
                return Err(format!(
                    "the tag `{}{}` means nothing here; quote the value if it is text",
                    tag.handle, tag.suffix
                ));
            }
            Event::Scalar(text, style, anchor, tag) => {
                let weight = Weight { nodes: 1, bytes: text.len(), depth: 0 };
                self.grow(weight)?;
                let plain = style == ScalarStyle::Plain && tag.is_none_or(|tag| tag.suffix != "str");
                let is_key = self.open.last().is_some_and(|open| open.is_map && open.children.len() % 2 == 0);
                let content = match &*text {
                    "" | "~" | "null" | "Null" | "NULL" if plain && !is_key => Content::Null,
                    _ => Content::Scalar(Scalar { text: text.into_owned(), plain, ..Scalar::default() }),
                };
                self.attach(Node { span, content }, anchor, weight)?;
            }
            Event::Alias(anchor) => {
                let weight = self.anchors.get(&anchor).ok_or("an alias cannot be inside the value that it names")?.1;
                self.grow(weight)?;
                self.attach(self.anchors[&anchor].0.clone(), 0, weight)?;
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let (before, is_map) = (self.total, matches!(event, Event::MappingStart(..)));
                self.grow(Weight { nodes: 1, bytes: 0, depth: 1 })?;
                self.open.push(Open { span, anchor, is_map, children: Vec::new(), before, deepest_child: 0 });
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let open = self.open.pop().ok_or("this closes nothing")?;
                let weight = Weight {
                    nodes: self.total.nodes - open.before.nodes,
                    bytes: self.total.bytes - open.before.bytes,
                    depth: open.deepest_child + 1,
                };
                let content = if open.is_map {
                    Content::Map(pair_up(open.children, problems))
                } else {
                    Content::List(open.children)
                };
                self.attach(Node { span: open.span, content }, open.anchor, weight)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn grow(&mut self, by: Weight) -> Result<(), String> {
        self.total.nodes += by.nodes;
        self.total.bytes += by.bytes;
        if self.open.len() + by.depth > MAX_DEPTH {
            Err(format!("the spec is nested past the limit of {MAX_DEPTH} levels"))
        } else if self.total.nodes > MAX_NODES {
            Err(format!("the spec is past the limit of {MAX_NODES} values, counting what each alias stands for"))
        } else if self.total.bytes > MAX_EXPANDED_BYTES {
            Err(format!(
                "the spec is past the limit of {} MiB of text, counting what each alias stands for",
                MAX_EXPANDED_BYTES >> 20
            ))
        } else {
            Ok(())
        }
    }

    fn attach(&mut self, node: Node, anchor: usize, weight: Weight) -> Result<(), String> {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.deepest_child = parent.deepest_child.max(weight.depth);
                parent.children.push(node);
            }
            None if node.is_null() => {}
            None if self.root.is_some() => return Err("a spec is one YAML document, and this is a second".to_owned()),
            None => self.root = Some(node),
        }
        Ok(())
    }
}

/// Turns keys and values into entries. A mapping's own keys win over those merged in with `<<`.
fn pair_up(children: Vec<Node>, problems: &mut Problems) -> Vec<Entry> {
    let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
        let span = key.span;
        match key.content {
            Content::Scalar(key) if key.plain && key.text == "<<" => collect_merged(value, &mut merged, problems),
            Content::Scalar(key) if seen.insert(key.text.clone()) => {
                // A block starts on the next line, and a missing value nowhere: the key is their place.
                if value.is_null() || (value.scalar().is_none() && value.span.line > span.line) {
                    value.span = span;
                }
                entries.push(Entry { key: key.text, span, value });
            }
            Content::Scalar(key) => problems.add(span, format!("duplicate key `{}`", key.text)),
            _ => problems.add(span, "a key must be a name"),
        }
    }
    entries.extend(merged.into_iter().filter(|entry: &Entry| seen.insert(entry.key.clone())));
    entries
}

fn collect_merged(value: Node, merged: &mut Vec<Entry>, problems: &mut Problems) {
    match value.content {
        Content::Map(entries) => merged.extend(entries),
        Content::List(items) => items.into_iter().for_each(|item| collect_merged(item, merged, problems)),
        _ => problems.add(value.span, "`<<` merges a mapping, or a list of mappings"),
    }
}
