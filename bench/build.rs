//! Compiles the C side of the `c-` rows and of the sweep. onbeat and libuv are linked statically.

fn main() {
    println!("cargo::rerun-if-changed=c");
    println!("cargo::rerun-if-changed=../capi/include");
    cc::Build::new()
        .files(["c/onbeat.c", "c/libuv.c"])
        .files(["c/sweep/trial.c", "c/sweep/tasks.c", "c/sweep/waits.c", "c/sweep/io.c"])
        .include("../capi/include")
        .compile("subjects");
    pkg_config::probe_library("libuv-static").expect("the benchmark needs libuv1-dev");
}
