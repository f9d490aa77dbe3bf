//! The store: a shared folder or S3. A cluster keeps all that it has there under its id, and each
//! topology its definitions, components and checkpoints under its name.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use gale_engine::{Mark, Pointer, Register, RunError, Shared, Store, root_cause};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::local::LocalFileSystem;
use object_store::path::Path as ObjectPath;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use reqwest::Url;

use crate::setback::Setback;

/// Past this, whoever asked is told, and a topology goes back to its last commit.
const RETRIES_FOR: Duration = Duration::from_secs(20);

pub(crate) enum Location {
    Folder(PathBuf),
    Bucket { name: String, prefix: ObjectPath },
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parse = |url: Url| match url.scheme() {
            _ if url.query().is_some() || url.fragment().is_some() || !url.username().is_empty() => None,
            "file" if text.starts_with("file://") => url.to_file_path().ok().map(Self::Folder),
            "s3" => Some(Self::Bucket {
                name: url.host_str()?.to_owned(),
                prefix: ObjectPath::from_url_path(url.path()).ok()?,
            }),
            _ => None,
        };
        let expected = || format!("`{text}` is no store; expected file:///ABSOLUTE/PATH or s3://BUCKET/PREFIX");
        Url::parse(text).ok().and_then(parse).ok_or_else(expected)
    }
}

/// Some part of the store.
#[derive(Clone)]
pub(crate) struct Depot {
    objects: Arc<dyn ObjectStore>,
    /// A folder, or a URL to show.
    place: PathBuf,
    is_folder: bool,
    mark: Mark,
}

impl Depot {
    pub fn open(url: &str) -> Result<Self, Setback> {
        match Location::parse(url).map_err(Setback::Command)? {
            Location::Folder(folder) => Self::folder(folder),
            Location::Bucket { name, prefix } => {
                let bucket = bucket(name).map_err(|cause| Setback::Command(format!("cannot use `{url}`: {cause}")))?;
                Ok(Self {
                    objects: Arc::new(PrefixStore::new(bucket, prefix)),
                    place: url.into(),
                    is_folder: false,
                    mark: Mark::default(),
                })
            }
        }
    }

    /// It need not exist yet.
    pub fn folder(place: PathBuf) -> Result<Self, Setback> {
        // The library takes no `..`, so the part that exists is resolved.
        let full = std::path::absolute(&place).unwrap_or_default();
        let real =
            full.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(full.strip_prefix(part).ok()?)));
        let prefix = real.and_then(|full| ObjectPath::from_absolute_path(full).ok());
        let prefix = prefix.ok_or_else(|| Setback::Command(format!("cannot use `{}` as a store", place.display())))?;
        let objects = Arc::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true), prefix));
        Ok(Self { objects, place, is_folder: true, mark: Mark::default() })
    }

    /// A URL, or a folder's path.
    pub fn at(place: &str) -> Result<Self, Setback> {
        if place.contains("://") { Self::open(place) } else { Self::folder(place.into()) }
    }

    /// Fails unless it has this object, by which a folder is known from then on.
    pub async fn marked(self, mark: &str) -> Result<Self, Setback> {
        if !self.has(mark).await? {
            return Err(self.not_shared());
        }
        Ok(Self { mark: Mark(self.is_folder.then(|| self.place.join(mark))), ..self })
    }

    pub fn not_shared(&self) -> Setback {
        Setback::Failed(format!(
            "the store `{}` is not the one that the rest of the cluster has; every host needs the same folder or bucket there",
            self.place.display()
        ))
    }

    pub fn within(&self, name: &str) -> Self {
        let objects = Arc::new(PrefixStore::new(self.objects.clone(), path(name)));
        Self { objects, place: self.place.join(name), ..self.clone() }
    }

    pub fn of_topology(&self, name: &str) -> Self {
        self.within("topologies").within(name)
    }

    /// State is the users' data, so a new folder is for the cluster's own user alone.
    pub fn create(&self) -> Result<(), Setback> {
        if self.is_folder {
            let made = std::fs::DirBuilder::new().mode(0o700).recursive(true).create(&self.place);
            made.map_err(|error| self.fault("make", "", &error))?;
        }
        Ok(())
    }

    /// Its checkpoints, of which `pointer` leads to the last. They cannot be committed to.
    pub fn frozen(&self, pointer: Pointer) -> Store {
        self.checkpoints(Arc::new(Frozen(pointer)), 0).into()
    }

    pub fn checkpoints(&self, register: Arc<dyn Register>, generation: u64) -> Shared {
        let Self { objects, place, is_folder, mark } = self.within("checkpoints");
        Shared { objects, place, is_folder, mark, register, generation }
    }

    fn fault(&self, verb: &str, name: &str, error: &dyn std::error::Error) -> Setback {
        Setback::Outside(format!("cannot {verb} `{}`: {}", self.place.join(name).display(), root_cause(error)))
    }

    pub async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Setback> {
        self.mark
            .around(self.objects.put(&path(name), bytes.into()))
            .await?
            .map(drop)
            .map_err(|error| self.fault("write", name, &error))
    }

    pub async fn has(&self, name: &str) -> Result<bool, Setback> {
        match self.objects.head(&path(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => found.map(|_| true).map_err(|error| self.fault("read", name, &error)),
        }
    }

    pub async fn get(&self, name: &str) -> Result<Vec<u8>, Setback> {
        match async { self.objects.get(&path(name)).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => {
                self.mark.check().await?;
                Err(self.damaged(name, "is missing"))
            }
            read => read.map(Vec::from).map_err(|error| self.fault("read", name, &error)),
        }
    }

    pub fn damaged(&self, name: &str, cause: &str) -> Setback {
        Setback::Failed(format!("`{}` {cause}; submit the topology again", self.place.join(name).display()))
    }

    /// The names of the objects right in a folder, with the folder's.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>, Setback> {
        let listed = self
            .objects
            .list_with_delimiter(Some(&path(folder)))
            .await
            .map_err(|error| self.fault("list", folder, &error))?;
        Ok(listed.objects.into_iter().map(|object| object.location.into()).collect())
    }

    /// Whether it has anything but these folders.
    pub async fn has_more_than(&self, folders: &[&str]) -> Result<bool, Setback> {
        let listed = self.objects.list_with_delimiter(None).await.map_err(|error| self.fault("list", "", &error))?;
        Ok(!listed.objects.is_empty()
            || listed.common_prefixes.iter().any(|folder| !folders.contains(&folder.as_ref())))
    }

    /// One that stays is only waste.
    pub async fn delete(&self, name: &str) {
        let _ = self.objects.delete(&path(name)).await;
    }

    pub async fn delete_all(&self) -> Result<(), Setback> {
        self.mark.check().await?;
        if self.is_folder {
            return match tokio::fs::remove_dir_all(&self.place).await {
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(self.fault("delete", "", &error)),
                _ => Ok(()),
            };
        }
        let all = self.objects.list(None).map_ok(|object| object.location).boxed();
        let deleted = self.objects.delete_stream(all).try_for_each(async |_| Ok(())).await;
        deleted.map_err(|error| self.fault("delete", "", &error))
    }
}

struct Frozen(Pointer);

#[async_trait::async_trait]
impl Register for Frozen {
    async fn read(&self) -> Result<Pointer, RunError> {
        Ok(self.0.clone())
    }
}

/// Letters of any script stay as they are, so that a folder is called what it is said to be.
fn path(name: &str) -> ObjectPath {
    ObjectPath::parse(name).unwrap_or_else(|_| ObjectPath::from(name))
}

fn bucket(name: String) -> Result<impl ObjectStore, String> {
    let _ = crate::config::cryptography().install_default();
    let retry = RetryConfig { retry_timeout: RETRIES_FOR, ..RetryConfig::default() };
    let builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
    let has = |keys: &[Key]| keys.iter().all(|key| builder.get_config_value(key).is_some());
    // Left to itself, the library would try the address of EC2's metadata, on whatever network this is.
    let sources: [&[Key]; 5] = [
        &[Key::AccessKeyId],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        &[Key::MetadataEndpoint],
    ];
    if !sources.into_iter().any(has) {
        return Err("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_METADATA_ENDPOINT for an instance's role"
            .to_owned());
    }
    let mut endpoints = [Key::S3Endpoint, Key::Endpoint].into_iter().filter_map(|key| builder.get_config_value(&key));
    let is_plain = endpoints.next().is_some_and(|endpoint| endpoint.starts_with("http://"));
    builder.with_allow_http(is_plain).build().map_err(|error| root_cause(&error))
}
