//! A bolt's `inputs`, as they are written.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::node::Node;
use crate::problem::{Problems, Span};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum GroupingName {
    Shuffle,
    LocalOrShuffle,
    Fields,
    PartialKey,
    All,
    Global,
    Direct,
    None,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct InputKeys {
    grouping: Option<GroupingName>,
    fields: Option<IgnoredAny>,
    partial_key: Option<IgnoredAny>,
    port: Option<String>,
}

#[derive(Clone)]
pub(crate) struct DeclaredInput {
    /// `COMPONENT`, `COMPONENT.STREAM` or `*.errors`.
    pub source: String,
    pub span: Span,
    /// `None` after a fault.
    pub grouping: Option<GroupingName>,
    pub grouping_span: Span,
    pub key: Vec<(String, Span)>,
    pub port: Option<(String, Span)>,
}

impl DeclaredInput {
    /// The sender's name, and the stream's if there is one.
    pub fn parts(&self) -> (&str, Option<&str>) {
        self.source.split_once('.').map_or((&self.source, None), |(component, stream)| (component, Some(stream)))
    }
}

pub(crate) fn read(inputs: &Node, problems: &mut Problems) -> Vec<DeclaredInput> {
    let entries = inputs.expect_entries("a mapping of streams to groupings, such as `{lines: shuffle}`", problems);
    entries.map(|(source, span, node)| read_one(source, span, node, problems)).collect()
}

fn read_one(source: &str, span: Span, node: &Node, problems: &mut Problems) -> DeclaredInput {
    let mut input = DeclaredInput {
        source: source.to_owned(),
        span,
        grouping: None,
        grouping_span: node.span,
        key: Vec::new(),
        port: None,
    };
    if !node.is_map() {
        input.grouping = node.decode(problems);
    } else if let Some(keys) = node.decode::<InputKeys>(problems) {
        input.port = keys.port.map(|port| (port, node.span_of("port")));
        input.grouping = match (keys.grouping, keys.fields, keys.partial_key) {
            (None | Some(GroupingName::Fields), Some(_), None) => Some(GroupingName::Fields),
            (None | Some(GroupingName::PartialKey), None, Some(_)) => Some(GroupingName::PartialKey),
            (Some(grouping), None, None) => Some(grouping),
            // A faulty key was left out, and is reported.
            (None, None, None) if node.entries().any(|(key, _, value)| key != "port" && !value.is_null()) => None,
            _ => {
                problems.add(node.span, "an input has exactly one of `grouping`, `fields` and `partial-key`");
                None
            }
        };
    }
    let key = match input.grouping {
        Some(GroupingName::Fields) => "fields",
        Some(GroupingName::PartialKey) => "partial-key",
        _ => return input,
    };
    input.key = node.get(key).map_or(Vec::new(), |names| names.names(problems));
    if input.key.is_empty() {
        problems.add(node.span_of(key), format!("name the fields of the key, as in `{{{key}: [word]}}`"));
        input.grouping = None;
    }
    input
}
