//! A runtime's settings.

use std::time::Duration;

use super::{files, helpers};
use crate::sched::PanicHook;

/// What a runtime is built with. `runtime::Builder` documents each setting.
#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) time_slice: Duration,
    pub(crate) starvation_patience: Duration,
    pub(crate) starvation_percent: u8,
    pub(crate) spin_before_timer: Duration,
    pub(crate) poll_before_sleep: Duration,
    pub(crate) stack_size: Option<usize>,
    pub(crate) command_capacity: usize,
    pub(crate) virtual_clock: bool,
    pub(crate) on_panic: Option<PanicHook>,
    pub(crate) helpers: helpers::HelperConfig,
    pub(crate) files: files::FileConfig,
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
            virtual_clock: false,
            on_panic: None,
            helpers: helpers::HelperConfig::default(),
            files: files::FileConfig::default(),
        }
    }
}
