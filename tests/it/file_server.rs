//! The file server example, as `curl` sees it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::examples::example;
use crate::support::*;

/// Gives the status and the body.
fn curl(addr: &str, options: &[&str], path: &str) -> (u16, Vec<u8>) {
    let output = Command::new("curl")
        .args(["--disable", "--silent", "--show-error", "--path-as-is", "--noproxy", "*"])
        .args(["--max-time", "50", "--write-out", "%{stderr}%{http_code}"])
        .args(options)
        .arg(format!("http://{addr}{path}"))
        .output()
        .expect("this test needs curl");
    let status = String::from_utf8_lossy(&output.stderr);
    (status.parse().unwrap_or_else(|_| panic!("{path}: {status}")), output.stdout)
}

#[test]
fn it_serves_what_is_under_its_root_and_nothing_else() {
    let dir = scratch();
    let (root, secret) = (dir.path().join("root"), dir.path().join("root-secret"));
    fs::create_dir_all(root.join("docs")).unwrap();
    fs::write(&secret, "secret").unwrap();
    let big = pattern(5_000_000);
    let files: [(_, _, &[u8]); 5] = [
        ("index.html", "/", b"home"),
        ("docs/index.html", "/docs/?page=2", b"docs"),
        ("caf\u{e9} 100%.txt", "/caf%C3%A9%20100%25.txt", b"encoded"),
        ("empty", "/empty", b""),
        ("big.bin", "/big.bin", &big),
    ];
    files.iter().for_each(|(name, _, bytes)| fs::write(root.join(name), bytes).unwrap());
    std::os::unix::fs::symlink(&secret, root.join("link")).unwrap();
    fifo_at(root.join("fifo"));

    let mut server =
        example("file_server").arg(&root).arg(ANY_PORT).stdout(Stdio::piped()).spawn().unwrap();
    let banner = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let _stop = on_drop(move || drop(server.kill().and_then(|()| server.wait())));
    let addr = banner.strip_prefix("listening on ").unwrap();

    for (_, target, bytes) in files {
        assert!(curl(addr, &[], target) == (200, bytes.to_vec()), "{target}");
    }
    let (_, head) = curl(addr, &["--head"], "/big.bin");
    assert_mentions(String::from_utf8(head).unwrap(), "Content-Length: 5000000");
    assert_eq!(curl(addr, &["--data", "x"], "/").0, 405);

    let absolute = format!("/{}", secret.display());
    let climbing = ["/../root-secret", "/docs/%2e%2E/..%2froot-secret", &absolute, "/a%00", "/%ff"];
    for target in climbing {
        assert_eq!(curl(addr, &[], target), (400, vec![]), "{target}");
    }
    for target in ["/missing", "/link", "/fifo", "/empty/below", "/%252e%252e/root-secret"] {
        assert_eq!(curl(addr, &[], target), (404, vec![]), "{target}");
    }
}
