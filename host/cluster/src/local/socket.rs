//! The socket in a run's state folder, through which commands reach it.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gale_engine::Channel;
use tokio::net::{UnixListener, UnixStream};

const NAME: &str = "control";

/// A socket's path is limited to about a hundred bytes, so it goes by way of the open folder if it can.
fn with_short_path<T>(dir: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(dir)?;
    let short = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    work(&if short.exists() { short.join(NAME) } else { dir.join(NAME) })
}

fn channel(stream: UnixStream) -> Channel {
    let (reader, writer) = stream.into_split();
    Channel { reader: Box::new(reader), writer: Box::new(writer) }
}

pub(crate) fn connect(dir: &Path) -> io::Result<Channel> {
    let stream = with_short_path(dir, |path| std::os::unix::net::UnixStream::connect(path))?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream).map(channel)
}

pub(super) struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// The folder must be locked, so that a socket which is there is left from a run that was killed.
    pub fn bind(dir: &Path) -> io::Result<Self> {
        let path = dir.join(NAME);
        if path.symlink_metadata().is_ok_and(|found| std::os::unix::fs::FileTypeExt::is_socket(&found.file_type())) {
            fs::remove_file(&path)?;
        }
        let socket = with_short_path(dir, |path| UnixListener::bind(path))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
        Ok(Self { socket, path })
    }

    /// The next caller who is this user, or root.
    pub async fn accept(&self) -> Channel {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => {
                    if stream
                        .peer_cred()
                        .is_ok_and(|peer| [0, rustix::process::geteuid().as_raw()].contains(&peer.uid()))
                    {
                        return channel(stream);
                    }
                }
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
