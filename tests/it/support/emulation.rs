//! Running under Wine, qemu-user or a sanitizer. `tests/allocation` shares this file.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::Command;
use std::thread;

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(unix), allow(dead_code, reason = "only a test of signals names one of them"))]
pub enum Tool {
    Qemu,
    Wine,
    /// Either of the two.
    Sanitizer,
    AddressSanitizer,
    ThreadSanitizer,
}

/// What Cargo starts this binary with. The kernel cannot start another of its kind by itself.
const QEMU: Option<&str> = match cfg!(all(target_os = "linux", target_arch = "aarch64")) {
    true => option_env!("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER"),
    false => None,
};

/// `.ci/sanitizers` sets this, as `cfg(sanitize)` is not stable.
const SANITIZER: Option<&str> = option_env!("ONBEAT_SANITIZER");

pub const LOCALS_ELSEWHERE: &str = "keeps locals off the stack, to find uses after a return";

impl Tool {
    pub fn is_in_use(self) -> bool {
        match self {
            Self::Qemu => QEMU.is_some(),
            // Wine sets this for every program that it starts.
            Self::Wine => cfg!(windows) && std::env::var_os("WINECONFIGDIR").is_some(),
            Self::Sanitizer => SANITIZER.is_some(),
            Self::AddressSanitizer => SANITIZER == Some("address"),
            Self::ThreadSanitizer => SANITIZER == Some("thread"),
        }
    }

    /// Whether the calling test is to be skipped, because the tool `fault`. If so, it says so.
    pub fn skips(self, fault: &str) -> bool {
        if self.is_in_use() {
            let test = thread::current();
            // Not `eprintln!`, whose output the harness would keep to itself.
            let line = format!("skipped {}: {self:?} {fault}\n", test.name().unwrap_or("a test"));
            let _ = io::stderr().write_all(line.as_bytes());
        }
        self.is_in_use()
    }
}

/// Ends the calling test under a tool, and says why.
macro_rules! skip_under {
    ($tool:ident, $fault:expr) => {
        if $crate::support::Tool::$tool.skips($fault) {
            return;
        }
    };
}
pub(crate) use skip_under;

/// A command for a program that was built for the same target as this one.
pub fn built_program(path: impl AsRef<OsStr>) -> Command {
    let runner = QEMU.into_iter().flat_map(str::split_whitespace).map(OsStr::new);
    let mut words = runner.chain([path.as_ref()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}
