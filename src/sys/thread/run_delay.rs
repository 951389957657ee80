//! How long the calling thread has been runnable without running.

use std::time::Duration;

/// Linux has this as the second field of a thread's `schedstat`, in nanoseconds. Where there is no
/// such file, it stays zero.
pub(crate) struct RunDelay(#[cfg(target_os = "linux")] Option<std::fs::File>);

impl RunDelay {
    pub(crate) fn open() -> Self {
        cfg_select! {
            target_os = "linux" => Self(std::fs::File::open("/proc/thread-self/schedstat").ok()),
            _ => Self(),
        }
    }

    /// The sum since the thread began.
    pub(crate) fn total(&self) -> Duration {
        Duration::from_nanos(self.read().unwrap_or(0))
    }

    #[cfg(target_os = "linux")]
    fn read(&self) -> Option<u64> {
        let mut text = [0; 64];
        let len = std::os::unix::fs::FileExt::read_at(self.0.as_ref()?, &mut text, 0).ok()?;
        str::from_utf8(&text[..len]).ok()?.split(' ').nth(1)?.parse().ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn read(&self) -> Option<u64> {
        None
    }
}
