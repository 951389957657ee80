//! The ways to open a file.

use std::io;
use std::path::Path;

use super::File;

/// As [`std::fs::OpenOptions`]. For a mode or other flags of one system, convert from that.
#[derive(Clone, Debug)]
pub struct OpenOptions(std::fs::OpenOptions);

macro_rules! flags {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, $name: bool) -> &mut Self {
            self.0.$name($name);
            self
        }
    )*};
}

impl OpenOptions {
    /// Every option off.
    pub fn new() -> Self {
        Self(std::fs::OpenOptions::new())
    }

    flags! {
        /// Allows reading.
        read,
        /// Allows writing.
        write,
        /// Makes every write go to the end of the file.
        append,
        /// Empties a file that exists.
        truncate,
        /// Creates the file if it does not exist.
        create,
        /// Creates the file, and fails if it exists.
        create_new,
    }

    /// Opens `path`. As in `std`, a FIFO opens only once its other end has, and that wait takes a
    /// file thread until it ends or is cancelled.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no descriptor leaks. The file may be created or emptied all the same.
    pub async fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        super::open::open(self.0.clone(), path.as_ref().to_owned()).await?.into_file()
    }
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl From<std::fs::OpenOptions> for OpenOptions {
    fn from(options: std::fs::OpenOptions) -> Self {
        Self(options)
    }
}
