//! A runtime's settings.

use std::time::Duration;

use crate::offload::OffloadConfig;
use crate::sched::SizeClass;

/// What a driver is built with. `runtime::Builder` documents each setting.
pub(crate) struct Config {
    pub(crate) time_slice: Duration,
    pub(crate) starvation_patience: Duration,
    pub(crate) starvation_percent: u8,
    pub(crate) spin_before_timer: Duration,
    pub(crate) poll_before_sleep: Duration,
    pub(crate) stack_size: Option<usize>,
    pub(crate) command_capacity: usize,
    pub(crate) offload: OffloadConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            time_slice: Duration::from_millis(1),
            starvation_patience: Duration::from_millis(50),
            starvation_percent: 5,
            spin_before_timer: Duration::ZERO,
            poll_before_sleep: Duration::ZERO,
            stack_size: None,
            command_capacity: 1024,
            offload: OffloadConfig::default(),
        }
    }
}

/// A fixed capacity that has been checked. Its lists have rounded sizes and counts, in order of size.
pub(crate) struct Limits {
    pub(crate) tasks: Vec<(SizeClass, usize)>,
    pub(crate) scratch: Vec<(SizeClass, usize)>,
    pub(crate) stacks: Vec<(usize, usize)>,
    pub(crate) descriptors: usize,
    /// Waits for descriptors, all at once.
    pub(crate) waits: usize,
    pub(crate) commands: usize,
}

/// The caller's own memory for a fixed capacity.
#[derive(Default)]
pub(crate) struct Regions {
    pub(crate) tasks: Option<&'static mut [u8]>,
    pub(crate) stacks: Option<&'static mut [u8]>,
}
