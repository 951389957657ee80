//! Compiles the C side of the `c-` rows. Both libraries are linked statically.

fn main() {
    println!("cargo::rerun-if-changed=c");
    println!("cargo::rerun-if-changed=../capi/include");
    cc::Build::new()
        .files(["c/onbeat.c", "c/libuv.c"])
        .include("../capi/include")
        .compile("subjects");
    pkg_config::probe_library("libuv-static").expect("the benchmark needs libuv1-dev");
}
