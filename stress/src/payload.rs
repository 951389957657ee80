//! Random test data, in which any lost, repeated or reordered byte is detected.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use fastrand::Rng;
use tempfile::TempDir;

use crate::chaos::Chaos;

/// More than a pipe or a Unix socket holds.
const MAX_LEN: usize = 512 << 10;

static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; 2 * MAX_LEN];
    Rng::with_seed(0).fill(&mut bytes);
    bytes
});

/// A random slice of the data, and its range within [`file`].
pub fn piece(chaos: &Chaos) -> (&'static [u8], Range<u64>) {
    let start = chaos.below(MAX_LEN);
    let end = start + if chaos.one_in(3) { chaos.below(MAX_LEN) } else { chaos.size(MAX_LEN) - 1 };
    (&BYTES[start..end], start as u64..end as u64)
}

/// Asserts that `arrived` is the beginning of `sent`.
#[track_caller]
pub fn assert_prefix(sent: &[u8], arrived: &[u8]) {
    if !sent.starts_with(arrived) {
        let good = sent.iter().zip(arrived).take_while(|(sent, arrived)| sent == arrived).count();
        panic!("{} bytes arrived of {}, and only {good} are right", arrived.len(), sent.len());
    }
}

/// A directory for the run's files.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let dir = TempDir::with_prefix("onbeat-stress-")?;
        fs::write(file(dir.path()), &*BYTES)?;
        Ok(Self(dir))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

/// The file in a [`Scratch`] directory that holds all the data.
pub fn file(scratch: &Path) -> PathBuf {
    scratch.join("payload")
}
