//! The parsed YAML, with each value's place in the file.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::problem::{Problems, Span, nearest};
use crate::source::Bases;

/// A value of the spec.
#[derive(Clone, Debug)]
pub struct Node {
    /// Where it starts.
    pub span: Span,
    pub(crate) content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Null,
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<Entry>),
    /// A value whose fault is reported already, so that nothing reports it again.
    Broken,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scalar {
    pub text: String,
    /// Written with no quotes, so that it may be a number or a bool where any kind will do.
    pub plain: bool,
    /// It starts with a value from `--set` or the environment, so as a path it is the user's own.
    pub from_outside: bool,
    /// If it holds a secret, the text with `${env:NAME}` in the secret's place.
    pub redacted: Option<String>,
    /// It holds a variable of another host, so its text is only a stand-in.
    pub is_deferred: bool,
}

impl Scalar {
    pub fn shown(&self) -> &str {
        self.redacted.as_deref().unwrap_or(&self.text)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: String,
    pub span: Span,
    pub value: Node,
}

impl Node {
    /// The value under `key`, if this is a mapping that has one.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().find(|(name, ..)| *name == key).map(|(.., value)| value)
    }

    /// Whether there is a value under `key` or under a slip for it, which is reported as such.
    pub fn may_have(&self, key: &str) -> bool {
        self.entries().any(|(name, _, value)| nearest(name, [key]).is_some() && !value.is_null())
    }

    /// The place of the value under `key`, or else of this one.
    pub fn span_of(&self, key: &str) -> Span {
        self.get(key).unwrap_or(self).span
    }

    /// Each key, its place and its value. Anything but a mapping has none.
    pub fn entries(&self) -> impl Iterator<Item = (&str, Span, &Node)> {
        let entries = match &self.content {
            Content::Map(entries) => entries.as_slice(),
            _ => &[],
        };
        entries.iter().map(|entry| (entry.key.as_str(), entry.span, &entry.value))
    }

    /// As [`Self::entries`], but it is a problem if there is a value other than a mapping.
    pub fn expect_entries(
        &self,
        what: &str,
        problems: &mut Problems,
    ) -> impl Iterator<Item = (&str, Span, &Node)> + use<'_> {
        if matches!(self.content, Content::Scalar(_) | Content::List(_)) {
            problems.add(self.span, format!("expected {what}, found {}", self.found()));
        }
        self.entries()
    }

    /// The items of a list. Any other value stands for a list of one.
    pub(crate) fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The names in a list, with their places. A single name stands for a list of one.
    pub fn names(&self, problems: &mut Problems) -> Vec<(String, Span)> {
        let mut names: Vec<(String, Span)> = Vec::new();
        for item in self.items() {
            let Some(name) = item.decode::<String>(problems) else { continue };
            if names.iter().any(|(earlier, _)| *earlier == name) {
                problems.add(item.span, format!("{} is listed twice", item.found()));
            } else {
                names.push((name, item.span));
            }
        }
        names
    }

    /// The text of a single value.
    pub fn text(&self) -> Option<&str> {
        self.scalar().map(|scalar| scalar.text.as_str())
    }

    /// Whether the value is left out or written as `null`.
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    /// Whether the value is a mapping.
    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// Whether the value comes in part from the environment, and so must never be shown.
    pub fn is_secret(&self) -> bool {
        self.scalar().is_some_and(|scalar| scalar.redacted.is_some())
    }

    /// Whether the value comes in part from another host's environment, and so is not known here.
    pub fn is_deferred(&self) -> bool {
        self.scalar().is_some_and(|scalar| scalar.is_deferred)
    }

    /// The value as a message may name it, with no secret.
    pub fn found(&self) -> String {
        match &self.content {
            Content::Null | Content::Broken => "nothing".to_owned(),
            Content::Scalar(scalar) => {
                format!("`{}`", scalar.shown().chars().take(80).collect::<String>().escape_debug())
            }
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a mapping".to_owned(),
        }
    }

    /// The whole value on one line, with no secret.
    pub fn shown(&self) -> String {
        match &self.content {
            Content::Null | Content::Broken => "null".to_owned(),
            Content::Scalar(scalar) if scalar.shown().chars().all(|c| c.is_alphanumeric() || "-_./".contains(c)) => {
                scalar.shown().to_owned()
            }
            Content::Scalar(scalar) => format!("{:?}", scalar.shown()),
            Content::List(items) => format!("[{}]", items.iter().map(Self::shown).collect::<Vec<_>>().join(", ")),
            Content::Map(_) => {
                let entries: Vec<String> =
                    self.entries().map(|(key, _, value)| format!("{key}: {}", value.shown())).collect();
                format!("{{{}}}", entries.join(", "))
            }
        }
    }

    pub(crate) fn scalar(&self) -> Option<&Scalar> {
        match &self.content {
            Content::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub(crate) fn path(&self, bases: &Bases) -> Option<SpecPath> {
        let scalar = self.scalar()?;
        let base = if scalar.from_outside { &bases.command } else { &bases.spec };
        Some(SpecPath { base: base.to_owned(), written: scalar.text.clone(), redacted: scalar.redacted.clone() })
    }
}

/// A path from a spec. It displays with no secret.
#[derive(Clone, Debug)]
pub struct SpecPath {
    /// The folder that it is relative to; empty for the current one.
    pub base: PathBuf,
    /// As it was written, with params filled in.
    pub written: String,
    redacted: Option<String>,
}

impl SpecPath {
    /// The path to open.
    pub fn resolved(&self) -> PathBuf {
        self.base.join(&self.written)
    }

    /// How a message may name `file`, which this path led to as a pattern or a folder.
    pub fn show(&self, file: &Path) -> String {
        match &self.redacted {
            None => file.display().to_string(),
            // A secret in the last part of the path is in the file's name too.
            Some(redacted)
                if file == self.resolved()
                    || Path::new(redacted).file_name() != Path::new(&self.written).file_name() =>
            {
                self.to_string()
            }
            Some(_) => format!("{self} ({})", file.file_name().unwrap_or_default().display()),
        }
    }
}

impl fmt::Display for SpecPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.base.join(self.redacted.as_ref().unwrap_or(&self.written)).display().fmt(f)
    }
}
