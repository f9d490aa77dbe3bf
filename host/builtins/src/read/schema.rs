//! A reading spout's `format` and `fields`, and how text becomes a value of each kind.

use base64::Engine;
use gale_engine::{ColumnBuilder, Value};
use gale_spec::{Description, Field, Kind, Node, Problems, Stream};
use serde::Deserialize;

use super::number::{self, DecimalMark};
use super::time;

const MAX_PATH_STEPS: usize = 32;
/// How files spell a missing value, in any letter case.
const NULLS: [&str; 5] = ["", "null", "na", "n/a", "\\n"];

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[default]
    Lines,
    Jsonl,
    Csv,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Spelling {
    Bool,
    Int,
    Float,
    String,
    Bytes,
    Time,
    TimeS,
    TimeMs,
    Json,
}

impl Spelling {
    fn kind(self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Int => Kind::Int,
            Self::Float => Kind::Float,
            Self::String => Kind::String,
            Self::Bytes => Kind::Bytes,
            Self::Time | Self::TimeS | Self::TimeMs => Kind::Time,
            Self::Json => Kind::Json,
        }
    }
}

/// Where a field comes from, and how it is spelt there.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Source {
    /// A CSV column, or a path of JSON keys. The field's own name by default.
    #[serde(default)]
    pub from: String,
    pub kind: Spelling,
    /// A `strptime` pattern, for a time.
    format: Option<String>,
    decimal: Option<DecimalMark>,
}

#[derive(Clone)]
pub(crate) struct Schema {
    pub(super) format: Format,
    pub(super) fields: Vec<Field>,
    pub(super) sources: Vec<Source>,
}

impl Schema {
    pub fn read(format: Format, with: &Node, problems: &mut Problems) -> Option<Self> {
        let declared = with.get("fields").filter(|fields| !fields.is_null());
        if format == Format::Lines {
            // A misspelt format has been reported, and left as the default.
            if with.get("format").is_some_and(|format| format.text() != Some("lines")) {
                return None;
            } else if let Some(fields) = declared {
                problems.add(fields.span, "`fields` needs `format: jsonl` or `format: csv`; `lines` emits only `line`");
                return None;
            }
            return Some(Self { format, fields: vec![Field::new("line", Kind::String)], sources: Vec::new() });
        }
        let entries: Vec<_> = declared.iter().flat_map(|fields| fields.entries()).collect();
        if entries.is_empty() {
            problems.add(
                with.span_of("fields"),
                "name what to read under `fields`, such as `fields: {page: string, at: time}`",
            );
            return None;
        }
        let sources: Vec<Option<Source>> =
            entries.iter().map(|(name, _, node)| Source::read(name, node, problems)).collect();
        let sources: Vec<Source> = sources.into_iter().collect::<Option<_>>()?;
        let fields =
            entries.iter().zip(&sources).map(|((name, ..), source)| Field::new(*name, source.kind.kind())).collect();
        Some(Self { format, fields, sources })
    }

    pub fn description(&self) -> Description {
        Description { streams: vec![Stream::default_with(self.fields.clone())], ..Description::default() }
    }
}

impl Source {
    fn read(name: &str, node: &Node, problems: &mut Problems) -> Option<Self> {
        let mut source: Self = match node.is_map() {
            true => node.decode(problems)?,
            false => Self { from: String::new(), kind: node.decode(problems)?, format: None, decimal: None },
        };
        if source.from.is_empty() {
            source.from = name.to_owned();
        }
        if source.from.split('.').count() > MAX_PATH_STEPS {
            problems.add(node.span_of("from"), format!("the path is past the limit of {MAX_PATH_STEPS} steps"));
        }
        match (&source.format, source.kind) {
            (Some(pattern), Spelling::Time) => {
                _ = problems.accept(node.span_of("format"), time::check_pattern(pattern))
            }
            (Some(_), _) => problems.add(node.span_of("format"), "`format` is for the kind `time`"),
            (None, _) => {}
        }
        if source.decimal.is_some()
            && !matches!(source.kind, Spelling::Int | Spelling::Float | Spelling::TimeS | Spelling::TimeMs)
        {
            problems.add(node.span_of("decimal"), "`decimal` is for numbers");
        }
        Some(source)
    }

    /// Adds the value that `text` spells to the field's column.
    #[inline]
    pub fn push(&self, text: &str, column: &mut ColumnBuilder) -> Result<(), String> {
        if self.kind == Spelling::String {
            column.push(Value::String(text));
            return Ok(());
        }
        self.push_with(text.trim(), self.decimal, column)
    }

    /// As [`Self::push`], for a number in JSON, whose decimal mark is not in doubt.
    pub fn push_number(&self, text: &str, column: &mut ColumnBuilder) -> Result<(), String> {
        self.push_with(text, Some(DecimalMark::Point), column)
    }

    fn push_with(&self, text: &str, mark: Option<DecimalMark>, column: &mut ColumnBuilder) -> Result<(), String> {
        let bytes;
        let value = match self.kind {
            Spelling::String => Ok(Value::String(text)),
            Spelling::Bool => parse_bool(text).map(Value::Bool),
            Spelling::Int => number::int(text, mark).map(Value::Int),
            Spelling::Float => number::float(text, mark).map(Value::Float),
            Spelling::Time => time::parse(text, self.format.as_deref()).map(Value::Time),
            Spelling::TimeS => number::scaled(text, mark, 6).and_then(time::in_range).map(Value::Time),
            Spelling::TimeMs => number::scaled(text, mark, 3).and_then(time::in_range).map(Value::Time),
            Spelling::Json => serde_json::from_str::<serde::de::IgnoredAny>(text)
                .map(|_| Value::Json(text))
                .map_err(|_| "is not JSON"),
            Spelling::Bytes => {
                bytes = base64::prelude::BASE64_STANDARD.decode(text);
                bytes.as_deref().map(Value::Bytes).map_err(|_| "is not Base64")
            }
        };
        match value {
            Ok(value) => column.push(value),
            Err(_) if NULLS.iter().any(|null| null.eq_ignore_ascii_case(text)) => column.push(Value::Null),
            Err(cause) => return Err(self.fault(text, cause)),
        }
        Ok(())
    }

    /// Says what is wrong with this field's `text`.
    pub fn fault(&self, text: &str, cause: &str) -> String {
        format!("`{}`: `{}` {cause}", self.from, &text[..text.floor_char_boundary(80)])
    }
}

fn parse_bool(text: &str) -> Result<bool, &'static str> {
    let is_among = |spellings: [&str; 5]| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(text));
    match (is_among(["true", "t", "yes", "y", "1"]), is_among(["false", "f", "no", "n", "0"])) {
        (false, false) => Err("is not a bool"),
        (is_true, _) => Ok(is_true),
    }
}
