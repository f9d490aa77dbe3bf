//! The cluster file: where ZooKeeper and the store are, and the credentials that every member has.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde::{Deserialize, Serialize};

use crate::depot::Location;
use crate::setback::Setback;

const FORMAT: u32 = 1;
const MAX_FILE_BYTES: u64 = 64 << 10;
/// The name in every member's certificate. It is the authority that tells clusters apart.
pub(crate) const MEMBER_NAME: &str = "gale";

/// What a cluster file holds.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ClusterFile {
    format: u32,
    pub(crate) id: String,
    /// `HOST:PORT`, with commas between several.
    pub zookeeper: String,
    /// A `file://` or `s3://` URL.
    pub store: String,
    pub(crate) zookeeper_password: String,
    pub(crate) authority: String,
    pub(crate) certificate: String,
    pub(crate) key: String,
    /// Where it was read from.
    #[serde(skip)]
    pub(crate) path: PathBuf,
}

#[expect(deprecated, reason = "`ring` has no post-quantum exchange, but it is what the guests' HTTPS uses")]
pub(crate) fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Hexadecimal digits that nobody can guess.
pub(crate) fn token(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    cryptography().secure_random.fill(&mut random).expect("the system has random numbers");
    hex::encode(random)
}

impl ClusterFile {
    /// A new cluster, with credentials of its own. The authority's key is not kept.
    pub fn new(zookeeper: &str, store: &str) -> Result<Self, Setback> {
        let id = token(6);
        let issue = || {
            let mut authority = CertificateParams::default();
            authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            authority.distinguished_name.push(DnType::CommonName, format!("Gale cluster {id}"));
            let (authority, key) =
                (CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?, KeyPair::generate()?);
            let certificate = CertificateParams::new([MEMBER_NAME.to_owned()])?.signed_by(&key, &authority)?;
            Ok::<_, rcgen::Error>((authority.pem(), certificate.pem(), key.serialize_pem()))
        };
        let (authority, certificate, key) =
            issue().map_err(|error| Setback::Failed(format!("cannot make the credentials: {error}")))?;
        let file = Self {
            format: FORMAT,
            id,
            zookeeper: zookeeper.to_owned(),
            store: store.to_owned(),
            zookeeper_password: token(24),
            authority,
            certificate,
            key,
            path: PathBuf::new(),
        };
        file.check().map_err(Setback::Command).map(|()| file)
    }

    /// The URL for a store in this folder, whose path is absolute.
    pub fn folder_url(folder: &Path) -> String {
        reqwest::Url::from_file_path(folder).map(String::from).unwrap_or_default()
    }

    /// Refuses a file that others than its owner can read.
    pub fn read(path: &Path) -> Result<Self, Setback> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let read = || {
            let (file, mut text) = (File::open(path)?, String::new());
            let mode = file.metadata()?.mode();
            file.take(MAX_FILE_BYTES).read_to_string(&mut text)?;
            let text = text.trim_start_matches('\u{feff}');
            let not_one = |error| anyhow::anyhow!("it is not as `gale cluster init` writes it: {error}");
            // The whole of a file that is not a mapping would be quoted.
            let Versioned { format } =
                yaml_serde::from_str(text).map_err(|_| not_one("it has no `format`".to_owned()))?;
            anyhow::ensure!(format == FORMAT, "it is of format {format}, and this Gale reads format {FORMAT}");
            let file: Self = yaml_serde::from_str(text).map_err(|error| not_one(error.to_string()))?;
            anyhow::ensure!(mode & 0o077 == 0, "others than its owner have access to its credentials; `chmod 600` it");
            file.check().map_err(anyhow::Error::msg)?;
            Ok(Self { path: std::path::absolute(path)?, ..file })
        };
        read().map_err(|error| Setback::Command(format!("cannot use the cluster file `{}`: {error}", path.display())))
    }

    /// Writes it for its owner alone, whole or not at all.
    pub fn write(&self, path: &Path, may_replace: bool) -> Result<(), Setback> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
            let yaml = yaml_serde::to_string(self).map_err(std::io::Error::other)?;
            write!(file, "# Whoever has this file can run code on the cluster. Keep it secret.\n{yaml}")?;
            file.as_file().sync_all()?;
            if may_replace { file.persist(path) } else { file.persist_noclobber(path) }?;
            Ok::<_, std::io::Error>(())
        };
        write().map_err(|error| {
            let cause = match error.kind() {
                ErrorKind::AlreadyExists => "it exists already, and may be the only key to a cluster".to_owned(),
                kind => kind.to_string(),
            };
            Setback::Command(format!("cannot write `{}`: {cause}", path.display()))
        })
    }

    fn check(&self) -> Result<(), String> {
        let is_server = |server: &str| {
            let (host, port) = server.rsplit_once(':').unwrap_or((server, "2181"));
            !host.is_empty() && !host.contains(['/', ' ']) && port.parse::<u16>().is_ok_and(|port| port > 0)
        };
        if let Some(server) = self.zookeeper.split(',').find(|server| !is_server(server)) {
            return Err(format!("`{server}` is no ZooKeeper server; expected HOST:PORT, with commas between several"));
        } else if self.id.is_empty() || !self.id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err("its `id` is not hexadecimal".to_owned());
        }
        Location::parse(&self.store).map(drop)
    }
}
