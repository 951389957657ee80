//! The workloads in `c/sweep/`. Each gives nanoseconds an operation, and aborts on a wrong result.
#![allow(unsafe_code)]

use onbeat_capi as _;

use crate::sweep::trial::{Form, Nanos, Trial};

macro_rules! workloads {
    ($($name:ident)*) => {$(
        pub fn $name(trial: &Trial) -> Nanos {
            // SAFETY: `WORKLOAD` in `c/sweep/trial.h` defines it so. A process runs one, on one thread.
            unsafe extern "C" {
                #[link_name = concat!("sweep_", stringify!($name))]
                safe fn workload(size: usize, as_step: bool) -> f64;
            }
            Ok(workload(trial.size, trial.form == Form::CStep))
        }
    )*};
}

workloads! {
    spawn spawn_named group_join yields yield_levels checkpoint set_priority loop_create loop_destroy
    post run_blocking pool_run
    semaphore_try semaphore_hand_off semaphore_release semaphore_destroy cancel_oldest cancel_newest
    cancel_shuffled timer_restart timer_create sleep
    stream datagram connect ready one_of_many file_read file_write signal
}
