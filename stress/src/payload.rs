//! Bytes in which any loss, repeat or mix-up shows.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use fastrand::Rng;
use tempfile::TempDir;

use crate::chaos::Dice;

/// More than a pipe or a Unix socket holds.
const LONGEST: usize = 512 << 10;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 2 * LONGEST];
    Rng::with_seed(0).fill(&mut noise);
    noise
});

/// Some of the noise, and where [`file`] has it.
pub fn piece(dice: &Dice) -> (&'static [u8], Range<u64>) {
    let start = dice.below(LONGEST);
    let end = start + if dice.one_in(3) { dice.below(LONGEST) } else { dice.size(LONGEST) - 1 };
    (&NOISE[start..end], start as u64..end as u64)
}

/// Asserts that `arrived` is the beginning of `sent`.
#[track_caller]
pub fn assert_begins(sent: &[u8], arrived: &[u8]) {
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
        fs::write(file(dir.path()), &*NOISE)?;
        Ok(Self(dir))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

/// The file in a [`Scratch`] that holds all the noise.
pub fn file(scratch: &Path) -> PathBuf {
    scratch.join("noise")
}
