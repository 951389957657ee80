//! Checks that `include/onbeat.h` is what cbindgen makes of the source.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut fresh = Vec::new();
    cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap())
        .with_src(root.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut fresh);

    let header = root.join("include/onbeat.h");
    if env::var_os("ONBEAT_WRITE_HEADER").is_some() {
        fs::write(&header, &fresh).unwrap();
    }
    assert!(
        fs::read(&header).unwrap() == fresh,
        "onbeat.h is out of date: run `ONBEAT_WRITE_HEADER=1 cargo test -p onbeat-capi`"
    );
}
