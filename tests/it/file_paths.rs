//! Calls on paths, and listing directories.

use std::error::Error;
use std::io::{self, ErrorKind};

use onbeat::fs::{self, File};

use crate::support::*;

#[test]
fn files_and_directories_are_made_moved_and_removed() {
    with_path(|root| async move {
        let [dir, first, second, third] = ["a/b", "a/b/1", "a/2", "3"].map(|name| root.join(name));
        fs::create_dir(&root).await.and(fs::create_dir_all(&dir).await).unwrap();
        fs::write(&first, "text").await.unwrap();
        assert_eq!(File::create_new(&first).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
        let copied = std::fs::copy(&first, root.join("by-std")).unwrap();
        assert_eq!(fs::copy(&first, &second).await.unwrap(), copied);
        fs::rename(&second, &third).await.unwrap();
        assert!(!fs::try_exists(&second).await.unwrap());
        fs::hard_link(&third, &second).await.unwrap();
        assert_eq!(fs::read_to_string(&second).await.unwrap(), "text");
        assert_eq!(fs::canonicalize(&dir).await.unwrap(), dir.canonicalize().unwrap());
        assert_eq!(fs::remove_dir(&dir).await.unwrap_err().kind(), ErrorKind::DirectoryNotEmpty);
        fs::remove_file(&first).await.and(fs::remove_dir(&dir).await).unwrap();
        fs::remove_dir_all(&root).await.unwrap();
        assert!(!root.exists());
    });
}

#[cfg(unix)]
#[test]
fn links_are_followed_or_not_as_asked_and_permissions_change() {
    use std::os::unix::fs::PermissionsExt;
    with_path(|path| async move {
        let (file, link) = (file_with(&path, b"text").await, path.with_file_name("link"));
        std::os::unix::fs::symlink(&path, &link).unwrap();
        assert_eq!(fs::read_link(&link).await.unwrap(), path);
        assert!(fs::symlink_metadata(&link).await.unwrap().is_symlink());
        fs::set_permissions(&link, PermissionsExt::from_mode(0o640)).await.unwrap();
        assert_eq!(file.metadata().await.unwrap().permissions().mode() & 0o777, 0o640);
        file.set_permissions(PermissionsExt::from_mode(0o600)).await.unwrap();
        assert_eq!(fs::metadata(&link).await.unwrap().permissions().mode() & 0o777, 0o600);
    });
}

#[test]
fn an_error_names_the_path_and_keeps_the_systems_own() {
    with_path(|path| async move {
        let expected = std::fs::File::open(&path).unwrap_err();
        let error = File::open(&path).await.unwrap_err();
        let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        assert_eq!(source.unwrap().raw_os_error(), expected.raw_os_error());
        let others = [fs::read_dir(&path).await.err(), fs::rename(&path, "other").await.err()];
        for error in others.map(Option::unwrap).into_iter().chain([error]) {
            assert_eq!(error.kind(), ErrorKind::NotFound);
            assert_mentions(error, &format!("{path:?}"));
        }
    });
}

#[test]
fn a_listing_gives_each_entry_once_however_often_it_is_cancelled() {
    for count in [0, 1, 128, 300] {
        let dir = scratch();
        let names = Vec::from_iter((0..count).map(|index| format!("{index:03}")));
        names.iter().for_each(|name| std::fs::write(dir.path().join(name), "").unwrap());
        let mut listed = Vec::new();
        real_runtime().block_on(async {
            let mut entries = fs::read_dir(dir.path()).await.unwrap();
            loop {
                let Some(next) = start_and_drop(entries.next_entry()).await else { continue };
                let Some(entry) = next.unwrap() else { break };
                assert!(entry.file_type().is_file() && entry.metadata().await.unwrap().is_file());
                listed.push(entry.file_name().to_str().unwrap().to_owned());
            }
        });
        listed.sort();
        assert_eq!(listed, names);
    }
}
