//! Listing a directory.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{FileType, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use super::operation::drop_on_file_thread;
use super::path::on_path;
use crate::blocking::{self, JoinHandle};
use crate::io::failed_to;
use crate::offload::PoolKind;
use crate::util::sync::Mutex;

/// How many entries one trip to a file thread fetches.
const BATCH: usize = 128;

/// Lists a directory, in no particular order, without `.` and `..`.
///
/// ```
/// # onbeat::Runtime::new()?.block_on(async {
/// let mut entries = onbeat::fs::read_dir(".").await?;
/// while let Some(entry) = entries.next_entry().await? {
///     println!("{}", entry.path().display());
/// }
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
///
/// # Cancel safety
///
/// It changes nothing.
pub async fn read_dir(path: impl AsRef<Path>) -> io::Result<ReadDir> {
    on_path("list", path, |path| {
        let entries = Mutex::new(std::fs::read_dir(path)?);
        let listing = Arc::new(Listing { path: path.to_owned(), entries });
        Ok(ReadDir::with_batch(listing.next_batch(), listing))
    })
    .await
}

/// The entries of a directory. See [`read_dir`].
pub struct ReadDir {
    batch: Batch,
    /// `None` once the last batch has come.
    listing: Option<Arc<Listing>>,
    fetch: Option<JoinHandle<Batch>>,
}

type Batch = VecDeque<io::Result<DirEntry>>;

struct Listing {
    path: PathBuf,
    entries: Mutex<std::fs::ReadDir>,
}

impl Listing {
    /// This blocks.
    fn next_batch(&self) -> Batch {
        let mut entries = self.entries.lock();
        let describe = |entry: io::Result<std::fs::DirEntry>| {
            entry
                .and_then(|entry| {
                    Ok(DirEntry { file_type: entry.file_type()?, path: entry.path() })
                })
                .map_err(|cause| failed_to(format!("list {:?}", self.path), cause))
        };
        entries.by_ref().take(BATCH).map(describe).collect()
    }
}

impl ReadDir {
    fn with_batch(batch: Batch, listing: Arc<Listing>) -> Self {
        Self { listing: (batch.len() == BATCH).then_some(listing), batch, fetch: None }
    }

    /// The next entry, or `None` after the last.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no entry is lost.
    pub async fn next_entry(&mut self) -> io::Result<Option<DirEntry>> {
        crate::io::proceed().await;
        if let Some(listing) = self.listing.as_ref().filter(|_| self.batch.is_empty()) {
            let fetch = match &mut self.fetch {
                Some(fetch) => fetch,
                None => {
                    let listing = Arc::clone(listing);
                    self.fetch
                        .insert(blocking::spawn_on(PoolKind::File, move || listing.next_batch())?)
                }
            };
            let batch = fetch.await;
            self.fetch = None;
            self.batch = batch?;
            if self.batch.len() < BATCH {
                self.close();
            }
        }
        self.batch.pop_front().transpose()
    }

    fn close(&mut self) {
        if let Some(listing) = self.listing.take() {
            drop_on_file_thread(listing);
        }
    }
}

impl Drop for ReadDir {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for ReadDir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadDir").finish_non_exhaustive()
    }
}

/// One entry of a directory.
#[derive(Clone, Debug)]
pub struct DirEntry {
    path: PathBuf,
    file_type: FileType,
}

impl DirEntry {
    /// The directory's path, joined with the entry's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The entry's name.
    pub fn file_name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    /// What the entry is. A symbolic link is not followed.
    pub fn file_type(&self) -> FileType {
        self.file_type
    }

    /// The entry's [`symlink_metadata`](super::symlink_metadata).
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn metadata(&self) -> io::Result<Metadata> {
        super::symlink_metadata(&self.path).await
    }
}
