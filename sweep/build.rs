//! Compiles the workloads that go through the C API.

fn main() {
    println!("cargo::rerun-if-changed=c");
    println!("cargo::rerun-if-changed=../capi/include");
    cc::Build::new()
        .files(["c/trial.c", "c/tasks.c", "c/waits.c", "c/io.c"])
        .include("../capi/include")
        .compile("workloads");
}
