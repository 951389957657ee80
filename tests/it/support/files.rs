//! Scratch files, and running a test on each way of reaching them.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use futures_lite::future::poll_once;
use onbeat::fs::{Engine, File};
use onbeat::runtime::Builder;
use tempfile::TempDir;

use super::{each_form, real_runtime, run_as, settings};

/// A directory on the disk that holds the build, as the usual one may be in memory.
pub fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Calls `test` with settings for each engine there is, with and without reads from the cache.
pub fn each_engine(mut test: impl FnMut(&dyn Fn() -> Builder)) {
    let mut engines = vec![real_runtime().file_engine(), Engine::Threads];
    engines.dedup();
    for engine in engines {
        for inline in [true, false] {
            println!("on {engine:?}, inline cached reads: {inline}");
            test(&|| settings().file_engine(engine).inline_cached_reads(inline));
        }
    }
}

/// Runs `test` on each engine as a task of each form, with a path that does not exist yet.
pub fn with_path<F: Future<Output = ()> + 'static>(test: impl Fn(PathBuf) -> F) {
    each_engine(|settings| {
        each_form(|form| {
            let dir = scratch();
            run_as(form, &settings().build().unwrap(), test(dir.path().join("file")));
        });
    });
}

/// Makes a file that holds `bytes`, and opens it to read and write.
pub async fn file_with(path: &Path, bytes: &[u8]) -> File {
    std::fs::write(path, bytes).unwrap();
    File::options().read(true).write(true).open(path).await.unwrap()
}

/// Drops the file from the page cache, where there is a way to.
pub fn evict(path: &Path) {
    let file = std::fs::File::options().read(true).write(true).open(path).unwrap();
    file.sync_all().unwrap();
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
}

/// Polls an operation once with a fresh budget, and cancels it unless it has completed.
pub async fn start_and_drop<T>(operation: impl Future<Output = T>) -> Option<T> {
    onbeat::task::yield_now().await;
    poll_once(operation).await
}

/// Occupies a blocking thread until the sender is dropped. It returns once the job has started.
pub fn occupy_blocking_thread() -> (mpsc::Sender<()>, onbeat::blocking::JoinHandle<()>) {
    let ((release, released), (started, has_started)) = (mpsc::channel(), mpsc::channel());
    let job = onbeat::blocking::spawn(move || _ = started.send(()).map(|()| released.recv()));
    has_started.recv().unwrap();
    (release, job.unwrap())
}

/// The `status` files of this process's threads whose names begin with `prefix`.
#[cfg(target_os = "linux")]
pub fn threads_named(prefix: &str) -> Vec<String> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    tasks
        .filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("status")).ok())
        .filter(|status| status.starts_with(&format!("Name:\t{prefix}")))
        .collect()
}

/// Makes a FIFO at `path`.
#[cfg(unix)]
pub fn fifo_at(path: PathBuf) -> PathBuf {
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    path
}
