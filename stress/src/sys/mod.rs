//! Linux-specific support: heap accounting, seccomp, signals and resource limits.

pub mod heap;
pub mod seccomp;
pub mod signals;

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Makes sure that this process, and its children, may each have `needed` descriptors.
pub fn raise_descriptor_limit(needed: usize) -> io::Result<()> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Some(hard) = maximum.filter(|&hard| hard < needed as u64) {
        let message = format!("this needs {needed} descriptors, and `ulimit -Hn` allows {hard}");
        return Err(io::Error::other(message));
    }
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}
