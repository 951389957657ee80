//! The settings for helper threads and files.

use std::io;

use super::{Builder, Runtime};

impl Builder {
    /// The most threads that run [blocking jobs](crate::blocking) at once. The default is 16.
    pub fn blocking_threads(mut self, limit: usize) -> Self {
        self.config.helpers.blocking = limit;
        self
    }

    /// The most threads that look up host names at once. The default is 4.
    pub fn lookup_threads(mut self, limit: usize) -> Self {
        self.config.helpers.lookup = limit;
        self
    }

    /// The most threads that work on files at once. The default is 16.
    pub fn file_threads(mut self, limit: usize) -> Self {
        self.config.helpers.file = limit;
        self
    }

    /// Starts every helper thread when the runtime is built. By default each starts when it is
    /// first needed, which allocates, holds the loop for tens of microseconds, and can fail.
    pub fn start_helpers_up_front(mut self) -> Self {
        self.config.helpers.start_up_front = true;
        self
    }
}

impl Runtime {
    /// Checks the settings above, and makes what they want made up front.
    pub(super) fn with_helpers(self) -> io::Result<Self> {
        let config = &self.driver.config.helpers;
        let limits = [
            ("blocking_threads", config.blocking),
            ("lookup_threads", config.lookup),
            ("file_threads", config.file),
        ];
        if let Some((name, _)) = limits.iter().find(|(_, limit)| *limit == 0) {
            let message = format!("`{name}` must be at least 1, or its jobs would never run");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        if config.start_up_front {
            self.driver.start_helpers()?;
        }
        Ok(self)
    }
}
