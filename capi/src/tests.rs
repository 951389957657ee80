//! Panics, which no C program can cause on purpose. The other tests are in C.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{ONBEAT_EPANIC, ffi_status, ffi_value, onbeat_last_error};
use crate::event_loop::{onbeat_loop_create, onbeat_loop_destroy, onbeat_loop_run};
use crate::handle::{Object, onbeat_id};
use crate::loop_state::onbeat_loop;
use crate::raw::UserData;
use crate::task::group::{Group, onbeat_group, onbeat_group_create};
use crate::task::lifecycle::{self, SpawnOptions, onbeat_task_try_join};

#[test]
fn a_panic_in_a_call_is_a_code_and_leaves_the_handles_usable() {
    let (r#loop, mut group) = (new_loop(), onbeat_group { id: onbeat_id::default() });
    let with_table_borrowed = || Group::with_table(|_| panic!("a fault"));
    assert_eq!(ffi_status(with_table_borrowed), ONBEAT_EPANIC);
    // SAFETY: `onbeat_last_error` returns a C string, which is valid until it is next called.
    assert_eq!(unsafe { CStr::from_ptr(onbeat_last_error()) }, c"onbeat panicked: see stderr");
    assert_eq!(ffi_value::<i64>(|| panic!("a fault")), ONBEAT_EPANIC.into());
    assert_eq!(onbeat_group_create(r#loop, 0, Some(&mut group)), 0);
    assert_eq!(onbeat_loop_destroy(r#loop, 0), 0);
}

#[test]
fn a_panic_in_a_task_is_its_result_and_its_data_is_destroyed() {
    static DESTROYED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn destroy(_: *mut c_void) {
        DESTROYED.fetch_add(1, Relaxed);
    }

    let (r#loop, data) = (new_loop(), UserData::new(ptr::null_mut(), Some(destroy)));
    // SAFETY: options may be null.
    let mut settings = unsafe { SpawnOptions::read(ptr::null()) }.ok().unwrap();
    settings.is_joinable = true;
    let spawned = lifecycle::spawn(r#loop, settings, data, |builder, guard| {
        builder.spawn_fiber(move || {
            let _guard = guard;
            panic!("a fault")
        })
    });
    let mut result: c_int = 0;
    assert_eq!(onbeat_loop_run(r#loop), 0);
    assert_eq!(onbeat_task_try_join(spawned.ok().unwrap(), Some(&mut result)), 0);
    assert_eq!((result, DESTROYED.load(Relaxed)), (ONBEAT_EPANIC, 1));
    assert_eq!(onbeat_loop_destroy(r#loop, 0), 0);
}

fn new_loop() -> onbeat_loop {
    let mut r#loop = onbeat_loop { id: onbeat_id::default() };
    // SAFETY: options may be null.
    assert_eq!(unsafe { onbeat_loop_create(ptr::null(), Some(&mut r#loop)) }, 0);
    r#loop
}
