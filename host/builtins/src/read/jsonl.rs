//! The format `jsonl`. It picks the wanted values out of a line, and builds nothing of the rest.

use std::borrow::Cow;
use std::fmt;

use gale_engine::{BatchBuilder, ColumnBuilder, Value};
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::schema::{Schema, Source, Spelling};

/// A key, or an index in an array, on the way to some fields.
#[derive(Default)]
struct Step {
    key: String,
    /// The fields whose value is here.
    fields: Vec<usize>,
    next: Vec<Step>,
}

impl Step {
    fn add<'a>(&mut self, mut path: impl Iterator<Item = &'a str>, field: usize) {
        let Some(key) = path.next() else { return self.fields.push(field) };
        let place = self.next.iter().position(|step| step.key == key).unwrap_or_else(|| {
            self.next.push(Self { key: key.to_owned(), ..Self::default() });
            self.next.len() - 1
        });
        self.next[place].add(path, field);
    }
}

/// A field's value in the line, as a range so that the list can be used again.
#[derive(Clone, Copy, Default)]
struct Found {
    start: usize,
    length: usize,
    /// Its keys are spelt as in the spec, so it wins over one that differs in letter case.
    is_exact: bool,
}

pub(super) struct Parser {
    root: Step,
    found: Vec<Found>,
}

impl Parser {
    pub fn new(schema: &Schema) -> Self {
        let mut root = Step::default();
        for (field, source) in schema.sources.iter().enumerate() {
            root.add(source.from.split('.'), field);
            // Flattened logs have keys with dots in them.
            if source.from.contains('.') {
                root.add([source.from.as_str()].into_iter(), field);
            }
        }
        Self { root, found: vec![Found::default(); schema.sources.len()] }
    }

    pub fn parse(&mut self, line: &str, schema: &Schema, tuples: &mut BatchBuilder) -> Result<(), String> {
        // Files that are joined end to end have a byte order mark each.
        let line = line.trim_start_matches('\u{feff}');
        match line.trim_start().as_bytes().first() {
            None => return Ok(()),
            Some(b'{') => {}
            Some(_) => return Err("expected one JSON object on each line".to_owned()),
        }
        self.found.fill(Found::default());
        Picker { step: &self.root, line, found: &mut self.found, is_exact: true }.pick(line).map_err(|error| {
            let cause = error.to_string();
            format!(
                "the line is not JSON: {} at column {}",
                cause.rsplit_once(" at line").map_or(&*cause, |(cause, _)| cause),
                error.column()
            )
        })?;
        tuples.try_push(|columns| {
            let mut fields = schema.sources.iter().zip(&self.found).zip(columns);
            fields.try_for_each(|((source, found), column)| push(&line[found.start..][..found.length], source, column))
        })
    }
}

fn push(json: &str, source: &Source, column: &mut ColumnBuilder) -> Result<(), String> {
    match json.as_bytes().first() {
        None | Some(b'n') => column.push(Value::Null),
        _ if source.kind == Spelling::Json => column.push(Value::Json(json)),
        Some(b'{' | b'[') => {
            return Err(source.fault(json, "is nested; read it as `json`, or a part of it with `from`"));
        }
        Some(b'"') if !json.contains('\\') => source.push(&json[1..json.len() - 1], column)?,
        Some(b'"') => source.push(
            &serde_json::from_str::<String>(json).map_err(|_| source.fault(json, "has half a surrogate pair"))?,
            column,
        )?,
        Some(_) => source.push_number(json, column)?,
    }
    Ok(())
}

struct Picker<'a> {
    step: &'a Step,
    line: &'a str,
    found: &'a mut [Found],
    is_exact: bool,
}

impl Picker<'_> {
    /// `json` is an object or an array within the line.
    fn pick(self, json: &str) -> serde_json::Result<()> {
        let mut deserializer = serde_json::Deserializer::from_str(json);
        deserializer.deserialize_any(self)?;
        deserializer.end()
    }

    fn take(&mut self, step: &Step, is_exact: bool, value: &RawValue) -> serde_json::Result<()> {
        let (json, is_exact) = (value.get(), is_exact && self.is_exact);
        for field in &step.fields {
            if is_exact || !self.found[*field].is_exact {
                self.found[*field] =
                    Found { start: json.as_ptr().addr() - self.line.as_ptr().addr(), length: json.len(), is_exact };
            }
        }
        if !step.next.is_empty() && json.starts_with(['{', '[']) {
            Picker { step, line: self.line, found: self.found, is_exact }.pick(json)?;
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for Picker<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let steps = &self.step.next;
        while let Some(key) = map.next_key_seed(Key)? {
            let exact = steps.iter().find(|step| step.key == key);
            match exact.or_else(|| steps.iter().find(|step| step.key.eq_ignore_ascii_case(key.trim_ascii()))) {
                Some(step) => self.take(step, exact.is_some(), map.next_value()?).map_err(serde::de::Error::custom)?,
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let mut index = 0_usize;
        while let Some(item) = items.next_element()? {
            if let Some(step) = self.step.next.iter().find(|step| step.key.parse() == Ok(index)) {
                self.take(step, true, item).map_err(serde::de::Error::custom)?;
            }
            index += 1;
        }
        Ok(())
    }
}

/// An object's key, borrowed unless it has escapes.
struct Key;

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for Key {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_borrowed_str<E>(self, key: &'de str) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(key))
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(key.to_owned()))
    }
}
