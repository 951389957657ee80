//! Calls that take a path. Each is the call of `std::fs`, made on a file thread.

use std::fs::{Metadata, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use super::File;
use crate::blocking::run_on;
use crate::io::failed_to;
use crate::offload::PoolKind;

/// Makes `call` on a file thread. An error says "cannot `verb` `path`".
pub(super) fn on_path<T, F, P>(
    verb: &'static str,
    path: P,
    call: F,
) -> impl Future<Output = io::Result<T>> + use<T, F, P>
where
    T: Send + 'static,
    F: FnOnce(&Path) -> io::Result<T> + Send + 'static,
    P: AsRef<Path>,
{
    let path = path.as_ref().to_owned();
    let job = move || call(&path).map_err(|cause| failed_to(format!("{verb} {path:?}"), cause));
    async { run_on(PoolKind::File, job).await? }
}

/// Defines calls with one path, or with two.
macro_rules! calls {
    ($cancelled:literal: $($(#[$doc:meta])* fn $name:ident $args:tt -> $output:ty, $verb:literal $(as $std:ident)?;)*) => {$(
        calls!(@one $(#[$doc])* #[doc = concat!("\n# Cancel safety\n\n", $cancelled)] $name $args $output, $verb, $($std)? $name);
    )*};
    (@one $(#[$doc:meta])* $name:ident($path:ident) $output:ty, $verb:literal, $std:ident $($_:ident)?) => {
        $(#[$doc])*
        pub async fn $name($path: impl AsRef<Path>) -> io::Result<$output> {
            on_path($verb, $path, |path| std::fs::$std(path)).await
        }
    };
    (@one $(#[$doc:meta])* $name:ident($from:ident, $to:ident) $output:ty, $verb:literal, $std:ident) => {
        $(#[$doc])*
        pub async fn $name($from: impl AsRef<Path>, $to: impl AsRef<Path>) -> io::Result<$output> {
            let (from, to) = ($from.as_ref().to_owned(), $to.as_ref().to_owned());
            let job = move || {
                std::fs::$std(&from, &to)
                    .map_err(|cause| failed_to(format!("{} {from:?} to {to:?}", $verb), cause))
            };
            run_on(PoolKind::File, job).await?
        }
    };
}

calls! {
    "It changes nothing.":
    /// The whole of a file.
    fn read(path) -> Vec<u8>, "read";
    /// The whole of a file, which must be UTF-8.
    fn read_to_string(path) -> String, "read";
    /// The length, kind, times and permissions of what `path` leads to.
    fn metadata(path) -> Metadata, "inspect";
    /// As [`metadata`], without following a symbolic link at the end of `path`.
    fn symlink_metadata(path) -> Metadata, "inspect";
    /// Whether `path` leads to something. It is an error if that cannot be told.
    fn try_exists(path) -> bool, "inspect" as exists;
    /// The absolute form of `path`, with no `..` and no symbolic links.
    fn canonicalize(path) -> PathBuf, "resolve";
    /// What a symbolic link points to.
    fn read_link(path) -> PathBuf, "read the link";
}

calls! {
    "If it is cancelled, it either never starts or runs to its end, and the outcome is not known.":
    /// Creates a directory, whose parent must exist.
    fn create_dir(path) -> (), "create the directory";
    /// Creates a directory and its missing parents. It is no error if it exists.
    fn create_dir_all(path) -> (), "create the directory";
    /// Removes a file or a symbolic link.
    fn remove_file(path) -> (), "remove";
    /// Removes an empty directory.
    fn remove_dir(path) -> (), "remove the directory";
    /// Removes a directory and all that is in it, following no symbolic links.
    fn remove_dir_all(path) -> (), "remove the directory";
    /// Moves a file or a directory, replacing a file at `to`.
    fn rename(from, to) -> (), "rename";
    /// Copies a file's contents and permissions, and returns its length.
    fn copy(from, to) -> u64, "copy";
    /// Gives a file a second name.
    fn hard_link(original, link) -> (), "link";
}

/// Changes the permissions of what `path` leads to.
///
/// # Cancel safety
///
/// If it is cancelled, they may change all the same.
pub async fn set_permissions(path: impl AsRef<Path>, permissions: Permissions) -> io::Result<()> {
    on_path("set the permissions of", path, |path| std::fs::set_permissions(path, permissions))
        .await
}

/// Creates or empties a file, writes `contents` to it, and closes it.
///
/// # Cancel safety
///
/// If it is cancelled or fails, the file may hold only a part of `contents`.
pub async fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let path = path.as_ref();
    let mut file = File::create(path).await?;
    let written = async move {
        file.write_all(contents.as_ref()).await?;
        file.close().await
    };
    written.await.map_err(|cause| failed_to(format!("write {path:?}"), cause))
}
