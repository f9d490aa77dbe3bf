//! `allow`: what a WASM component may reach outside its sandbox.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::node::{Node, SpecPath};
use crate::problem::{Problems, Span};
use crate::source::Bases;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AllowKeys {
    http: Option<IgnoredAny>,
    read: Option<IgnoredAny>,
    write: Option<IgnoredAny>,
    env: Option<IgnoredAny>,
}

/// Everything that is not listed is denied.
#[derive(Clone, Debug, Default)]
pub struct Allow {
    /// `HOST`, `HOST:PORT` or `*.DOMAIN`, in lower case.
    http: Vec<String>,
    /// Folders that it may read, and the place of each in the spec.
    pub read: Vec<(SpecPath, Span)>,
    /// Folders that it may read and write.
    pub write: Vec<(SpecPath, Span)>,
    /// Environment variables that it sees.
    pub env: Vec<String>,
}

impl Allow {
    pub(crate) fn read(node: &Node, bases: &Bases, problems: &mut Problems) -> Self {
        node.decode::<AllowKeys>(problems);
        let mut names = |key: &str| node.get(key).map_or(Vec::new(), |list| list.names(problems));
        let (hosts, env) = (names("http"), names("env"));
        let mut folders = |key: &str| {
            names(key);
            node.get(key)
                .into_iter()
                .flat_map(Node::items)
                .filter_map(|item| Some((item.path(bases)?, item.span)))
                .collect()
        };
        let (read, write) = (folders("read"), folders("write"));
        for (host, span) in &hosts {
            if host.is_empty() || host.strip_prefix("*.").unwrap_or(host).contains(['/', '*', '@', ' ']) {
                problems.add(*span, "expected `HOST`, `HOST:PORT` or `*.DOMAIN`, with no scheme and no path");
            }
        }
        Self {
            http: hosts.iter().map(|(host, _)| host.to_lowercase()).collect(),
            read,
            write,
            env: env.into_iter().map(|(name, _)| name).collect(),
        }
    }

    /// Whether it may send a request to this host and port.
    pub fn permits_http(&self, host: &str, port: u16) -> bool {
        let host = host.to_lowercase();
        let with_port = format!("{host}:{port}");
        let matches = |allowed: &str, target: &str| {
            allowed.strip_prefix('*').map_or(allowed == target, |domain| target.ends_with(domain))
        };
        self.http.iter().any(|allowed| matches(allowed, &host) || matches(allowed, &with_port))
    }

    /// Whether it can change anything outside.
    pub fn has_side_effects(&self) -> bool {
        !self.http.is_empty() || !self.write.is_empty()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_host_is_matched_whole() {
        let allow = super::Allow {
            http: ["api.example", "db.example:8080", "*.cdn.example"].map(str::to_owned).into(),
            ..Default::default()
        };
        for (host, port) in [("API.example", 443), ("api.example", 1), ("db.example", 8080), ("a.b.cdn.example", 80)] {
            assert!(allow.permits_http(host, port), "{host}:{port}");
        }
        for (host, port) in [
            ("api.example.other", 443),
            ("myapi.example", 443),
            ("db.example", 80),
            ("mycdn.example", 80),
            ("cdn.example", 80),
        ] {
            assert!(!allow.permits_http(host, port), "{host}:{port}");
        }
    }
}
