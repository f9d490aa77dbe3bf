//! Rows of CSV, as RFC 4180 has them but with LF for a line end.

use gale_engine::Value;

/// Whether a spreadsheet would run `text` as a formula. Such text is written after an apostrophe,
/// as is text that only looks as if it had been, so that reading can take exactly one off.
pub(crate) fn is_formula(text: &str) -> bool {
    match text.trim_start_matches(['\'', '\t', '\r']).as_bytes() {
        [b'=' | b'@', _, ..] => true,
        [b'+' | b'-', rest @ ..] => !rest.iter().all(|byte| byte.is_ascii_digit() || b".,-".contains(byte)),
        _ => false,
    }
}

#[inline]
pub(super) fn write_row<'a>(values: impl Iterator<Item = Value<'a>>, escape_formulas: bool, out: &mut Vec<u8>) {
    for (column, value) in values.enumerate() {
        if column > 0 {
            out.push(b',');
        }
        let start = out.len();
        if matches!(value, Value::String(text) if escape_formulas && is_formula(text)) {
            out.push(b'\'');
        }
        value.write_text(out);
        // An empty cell is a null. Other separators are quoted too, since a reader may split on them.
        let needs_quotes = |cell: &[u8]| {
            cell.trim_ascii().is_empty()
                || cell.iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t'))
        };
        if matches!(value, Value::String(_) | Value::Json(_) | Value::Bytes(_)) && needs_quotes(&out[start..]) {
            quote(start, out);
        }
    }
    out.push(b'\n');
}

fn quote(start: usize, out: &mut Vec<u8>) {
    let cell = out.split_off(start);
    out.push(b'"');
    for part in cell.split_inclusive(|byte| *byte == b'"') {
        out.extend_from_slice(part);
        if part.ends_with(b"\"") {
            out.push(b'"');
        }
    }
    out.push(b'"');
}
