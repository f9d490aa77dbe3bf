//! What a topology, a component or a supervisor may be called. Names end up in paths.

const MAX_LENGTH: usize = 64;

/// For a topology or a component. It has no dot, since a stream's name follows one in `inputs`.
pub fn check_name(name: &str) -> Result<(), String> {
    check(name, "-_")
        .ok_or_else(|| format!("a name has 1 to {MAX_LENGTH} letters, digits, `_` or `-`, and does not start with `-`"))
}

/// For a supervisor, which is often called as its host is.
pub fn check_host_name(name: &str) -> Result<(), String> {
    check(name, "-_.").ok_or_else(|| {
        format!("a supervisor's name has 1 to {MAX_LENGTH} letters, digits, `_`, `-` or `.`, and does not start with `-` or `.`")
    })
}

fn check(name: &str, marks: &str) -> Option<()> {
    // ZooKeeper takes no character past U+FFFF in a path.
    let is_letter = |c: char| c.is_alphanumeric() && c.len_utf16() == 1;
    let is_word = name.chars().all(|c| is_letter(c) || marks.contains(c));
    (is_word && !name.starts_with(['-', '.']) && (1..=MAX_LENGTH).contains(&name.chars().count())).then_some(())
}
