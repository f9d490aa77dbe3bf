//! Files as people save them give the tuples of a clean one, however the bytes arrive.

use std::path::Path;
use std::sync::Arc;

use gale_engine::Progress;
use gale_spec::{Catalog, Description, Field, Problems, Request, Spec};
use proptest::prelude::*;

use super::decoder::{Decoder, MAX_RECORD_BYTES};
use super::schema::Schema;

struct Schemas;

impl Catalog for Schemas {
    type Code = Schema;

    fn resolve(&mut self, request: &Request<'_>, problems: &mut Problems) -> Option<(Description, Schema)> {
        Some((
            Description::default(),
            Schema::read(request.with.get("format")?.decode(problems)?, request.with, problems)?,
        ))
    }
}

/// A line for each tuple, as JSON, and after those one for each fault, as `LINE: CAUSE`.
fn decode_in_chunks(with: &str, input: &[u8], chunk: usize, limit: usize) -> Vec<String> {
    let spec =
        Spec::parse(Path::new("spec"), &format!("name: t\nspouts: {{s: {{use: x, with: {{{with}}}}}}}"), &[]).unwrap();
    let schema = Arc::new(spec.check(&mut Schemas).unwrap().1.remove(0));
    let (mut decoder, mut chunks) = (Decoder::new(schema.clone()), input.chunks(chunk));
    let (mut tuples, mut faults) = (Vec::new(), Vec::new());
    loop {
        let decoded = match decoder.decode(limit) {
            Ok(decoded) => decoded,
            Err((line, cause)) => return vec![format!("fatal {line}: {cause}")],
        };
        for row in 0..decoded.tuples.rows() {
            tuples.push(decoded.tuples.to_json(row, Field::names(&schema.fields)));
        }
        faults.extend(decoded.rejects.iter().map(|reject| format!("{}: {}", reject.line, reject.cause)));
        match decoded.progress {
            Progress::Ended => return [tuples, faults].concat(),
            Progress::Waiting => decoder.add(chunks.next().unwrap_or_default().to_vec()),
            _ => {}
        }
    }
}

fn decode(with: &str, input: impl AsRef<[u8]>) -> Vec<String> {
    let whole = decode_in_chunks(with, input.as_ref(), 1 << 20, 1000);
    assert_eq!(whole, decode_in_chunks(with, input.as_ref(), 1, 1));
    whole
}

/// One CSV cell read as `kind`: its value as JSON, or its fault.
fn cell(kind: &str, text: &str) -> String {
    let lines = decode(&format!("format: csv, fields: {{v: {kind}}}"), format!("n,v\n1,\"{text}\"\n"));
    lines[0].trim_start_matches("{\"v\":").trim_end_matches('}').replace('"', "")
}

const SALES: &str = "format: csv, fields: {unit_name: string, sold: int}";

#[test]
fn lines_end_in_any_usual_way() {
    let clean = decode("format: lines", "a\n\né b\n");
    assert_eq!(clean, [r#"{"line":"a"}"#, r#"{"line":""}"#, r#"{"line":"é b"}"#]);
    for saved in ["a\n\né b", "a\r\n\r\né b\r\n", "\u{feff}a\n\né b\n", "a\r\ré b\r"] {
        assert_eq!(decode("format: lines", saved), clean, "{saved:?}");
    }
    assert_eq!(decode("format: lines", "a\rb\n"), [r#"{"line":"a\rb"}"#]);
}

#[test]
fn a_line_past_the_limit_is_refused() {
    let input = ["short\n", &"x".repeat(MAX_RECORD_BYTES + 1)].concat();
    assert_eq!(
        decode_in_chunks("format: lines", input.as_bytes(), 1 << 20, 9),
        ["fatal 2: the line is past the limit of 16 MiB"]
    );
}

#[test]
fn csv_as_people_save_it_reads_like_a_clean_file() {
    let clean = decode(SALES, "unit_name,sold\nkite,3\n\"a, b\",\n");
    assert_eq!(clean, [r#"{"unit_name":"kite","sold":3}"#, r#"{"unit_name":"a, b","sold":null}"#]);
    for saved in [
        "\u{feff}unit_name,sold\r\nkite,3\r\n\"a, b\",",
        "unit_name;sold\nkite;3\na, b;\n",
        "sep=;\nunit_name;sold\nkite;3\na, b;N/A\n",
        "sold\tother\tunit_name\n3\tx\tkite\n\t\ta, b\n",
        "Sales, by unit\n\n,\n Unit Name , SOLD\n\nkite, 3.0\n,\n\"a, b\",\n\n",
        "\"unit_name\",\"sold\",\n\"kite\",\"3\",\n\"a, b\",\"\",\n",
        "unit_name,sold\nkite,3\nunit_name,sold\n\"a, b\",,\n",
        "unit_name|sold\rkite|3\ra, b|\r",
    ] {
        assert_eq!(decode(SALES, saved), clean, "{saved:?}");
    }
    assert!(
        decode(SALES, "").is_empty() && decode(SALES, "\n \n").is_empty() && decode(SALES, "unit_name,sold").is_empty()
    );
}

#[test]
fn the_header_tells_whether_spaces_and_quotes_are_part_of_a_csv_value() {
    let with = "format: csv, fields: {a: string, b: string}";
    assert_eq!(decode(with, "a,b\n\"\", x\n"), [r#"{"a":"","b":" x"}"#]);
    assert_eq!(decode(with, "a , b\n  , x\n"), [r#"{"a":null,"b":"x"}"#]);
    assert_eq!(decode(with, "\"a\",\"b\"\n\"\",\"x\"\n"), [r#"{"a":null,"b":"x"}"#]);
}

#[test]
fn a_faulty_csv_row_costs_only_itself_and_is_named_by_its_line() {
    let lines =
        decode(SALES, "unit_name,sold\n\"two\nlines\",1\n\"open,2\nshort\n\"ok\",x\na,1,extra\n\"never,4\nlast,5\n");
    assert_eq!(lines[..2], [r#"{"unit_name":"two\nlines","sold":1}"#, r#"{"unit_name":"last","sold":5}"#]);
    let starts = [
        "4: a quote is not closed",
        "5: the row has 1 columns",
        "6: `sold`: `x` is not a number",
        "7: the row has 3",
        "8: a quote is never closed",
    ];
    assert!(
        lines.len() == 7 && lines[2..].iter().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{lines:#?}"
    );
    assert_eq!(decode(SALES, "unit_name,sold,Sold,sold\n"), ["fatal 1: the header has more than one column `sold`"]);
}

#[test]
fn numbers_are_read_in_any_spelling_that_has_one_meaning() {
    for (kind, text, expected) in [
        ("int", "+12", "12"),
        ("int", "1,234,567", "1234567"),
        ("int", "1,234", "1234"),
        ("int", "25,000", "25000"),
        ("int", "-1 234", "-1234"),
        ("int", "1.2E+3", "1200"),
        ("int", "9007199254740993.0", "9007199254740993"),
        ("float", "1,5", "1.5"),
        ("float", "1.234", "1.234"),
        ("float", "0,125", "0.125"),
        ("float", "1.234,5", "1234.5"),
        ("float", "1,234.5", "1234.5"),
        ("{kind: float, decimal: ','}", "1,234", "1.234"),
        ("{kind: float, decimal: ','}", "1.234", "1234.0"),
        ("bool", " YES", "true"),
        ("time-s", "1.0000019", "1970-01-01T00:00:01.000001Z"),
    ] {
        assert_eq!(cell(kind, text), expected, "{text} as {kind}");
    }
    for (kind, text, cause) in [
        ("float", "1,234", "decimal mark or a thousands separator"),
        ("int", "1.000", "decimal mark or a thousands separator"),
        ("int", "1.234", "decimal mark or a thousands separator"),
        ("int", "1.5", "not a whole number"),
        ("int", "9223372036854775808", "does not fit"),
        ("int", "1,23,4", "not a number"),
        ("time-s", "1700000000000", "is its unit right?"),
    ] {
        assert!(cell(kind, text).contains(cause), "{text} as {kind}: {}", cell(kind, text));
    }
}

#[test]
fn times_are_read_in_any_spelling_that_has_one_meaning() {
    for text in [
        "2024-03-25T14:05:00Z",
        "2024-03-25 15:05:00+01:00",
        "2024-03-25T14:05",
        "2024/03/25 14:05:00 UTC",
        "25.03.2024 14:05",
        "3/25/2024 2:05 PM",
        "25/03/2024 14:05:00",
        "March 25, 2024 14:05",
        "25/Mar/2024:09:05:00 -0500",
        "Mon, 25 Mar 2024 14:05:00 GMT",
    ] {
        assert_eq!(cell("time", text), "2024-03-25T14:05:00Z", "{text}");
    }
    assert_eq!(cell("{kind: time, format: '%d/%m/%y'}", "01/02/24"), "2024-02-01T00:00:00Z");
    assert!(cell("time", "01/02/2024").contains("the day or the month first"));
    assert!(
        ["01/02/24", "2024-02-30", "45376", "2024-03-25 14:05 EST"]
            .iter()
            .all(|text| cell("time", text).contains("is not a time"))
    );
}

#[test]
fn json_lines_give_what_is_wanted_and_name_what_is_wrong() {
    let with = "format: jsonl, fields: {id: {from: user.id, kind: int}, name: string}";
    let input = r#"{"name": "a\u00e9", "user": {"id": 1, "ID": 9}, "rest": [{}]}

{"user.id": "2", "Name": 5}
{"user": null}
{"user": {"id": 1.5}}
{"name": ["x"]}
{"name": "cut
[1]"#;
    let expected = [
        r#"{"id":1,"name":"aé"}"#,
        r#"{"id":2,"name":"5"}"#,
        r#"{"id":null,"name":null}"#,
        "5: `user.id`: `1.5` is not a whole number",
        "6: `name`: `[\"x\"]` is nested; read it as `json`, or a part of it with `from`",
        "7: the line is not JSON: EOF while parsing a string at column 13",
        "8: expected one JSON object on each line",
    ];
    assert_eq!(decode(with, input), expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(500) })]

    #[test]
    fn any_bytes_decode_alike_however_they_are_chunked(body in "[a1é,;\" \r\n{}:.-]{0,40}", chunk in 1..9_usize, limit in 1..4_usize) {
        for with in ["format: lines", "format: jsonl, fields: {a: json}", "format: csv, fields: {a: string, b: float}", "format: csv, fields: {b: time}"] {
            let input = format!("a,b\n{body}");
            prop_assert_eq!(decode_in_chunks(with, input.as_bytes(), chunk, limit), decode_in_chunks(with, input.as_bytes(), 1000, 1000));
        }
    }
}
