//! Keeps what came from `${env:NAME}` out of messages, whoever wrote them.

/// A shorter value is no secret, and would be found all over any message.
const SHORTEST: usize = 4;

/// The values that a spec took from the environment.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    pub(crate) fn add(&mut self, value: &str, shown: &str) {
        if value.len() >= SHORTEST {
            [value.to_owned(), value.escape_debug().to_string()]
                .into_iter()
                .for_each(|spelling| self.insert(spelling, shown));
        }
    }

    fn insert(&mut self, spelling: String, shown: &str) {
        if self.0.iter().all(|(known, _)| *known != spelling) {
            self.0.push((spelling, shown.to_owned()));
        }
        // One secret may hold another.
        self.0.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
    }

    /// Hides those of `other` too.
    pub fn include(&mut self, other: &Self) {
        other.0.iter().for_each(|(value, shown)| self.insert(value.clone(), shown));
    }

    /// `text`, with `${env:NAME}` in the place of each secret.
    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (value, shown)| text.replace(value, shown))
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(_, shown)| shown)).finish()
    }
}
