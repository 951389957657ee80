//! Running under Wine or qemu-user.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::Command;
use std::thread;

#[derive(Clone, Copy, Debug)]
pub enum Emulator {
    Qemu,
    Wine,
}

/// What Cargo starts this binary with. The kernel cannot start another of its kind by itself.
const QEMU: Option<&str> = match cfg!(all(target_os = "linux", target_arch = "aarch64")) {
    true => option_env!("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER"),
    false => None,
};

impl Emulator {
    pub fn is_in_use(self) -> bool {
        match self {
            Self::Qemu => QEMU.is_some(),
            // Wine sets this for every program that it starts.
            Self::Wine => cfg!(windows) && std::env::var_os("WINECONFIGDIR").is_some(),
        }
    }

    /// Whether the calling test is to be skipped, because the emulator `fault`. If so, it says so.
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

/// Ends the calling test under an emulator, and says why.
macro_rules! skip_under {
    ($emulator:ident, $fault:expr) => {
        if $crate::support::Emulator::$emulator.skips($fault) {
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
