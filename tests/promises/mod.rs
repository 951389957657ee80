//! What must not compile: the promises about `Send` and lifetimes. `src/lib.rs` has these run as doc
//! tests. `tests/it/auto_traits.rs` has the promises about what must compile.
//!
//! Each case is compiled twice, after a right prelude and after a wrong one. The first must pass, so
//! the second can fail only for the difference between them.

macro_rules! twins {
    (right: $right:literal, wrong: $wrong:literal, $($name:ident { $($code:tt)* })*) => {$(
        #[doc = twins!(@ "no_run", $right, $($code)*)]
        #[doc = twins!(@ "compile_fail", $wrong, $($code)*)]
        mod $name {}
    )*};
    (@ $kind:literal, $prelude:literal, $($code:tt)*) => {
        concat!(
            "```", $kind, "\n",
            "use onbeat::step::Step;\n",
            "use onbeat::{Runtime, blocking, fiber, net, pool, runtime, step, sync, task};\n",
            "fn send(_: impl Send) {}\n",
            "fn case(runtime: Runtime, there: runtime::Spawner) {\n",
            $prelude, "\n", stringify!($($code)*), "\n}\n```"
        )
    };
}

/// What goes to another thread, or comes back from one, is `Send`.
mod send {
    twins! {
        right: "use std::sync::Arc as Shared; let value = Shared::new(0);",
        wrong: "use std::rc::Rc as Shared; let value = Shared::new(0);",

        a_sent_future { there.spawn(async move { drop(value) }); }
        a_sent_futures_output { there.spawn(async { Shared::new(0) }); }
        the_maker_of_a_local_future { there.spawn_local(move || async move { drop(value) }); }
        a_local_futures_output { there.spawn_local(|| async { Shared::new(0) }); }
        a_sent_fiber { there.spawn_fiber(move || drop(value)); }
        a_sent_fibers_output { there.spawn_fiber(|| Shared::new(0)); }
        a_sent_step { there.spawn_step(move |_| Ok(value.clone()).map(|_| Step::Done)); }
        a_call { there.call(move || drop(value)); }
        a_calls_output { there.call(|| Shared::new(0)); }
        a_post { there.post(move || drop(value)); }
        a_future_that_a_worker_may_take { pool::spawn(async move { drop(value) }); }
        a_fiber_that_a_worker_may_take { pool::spawn_fiber(move || drop(value)); }
        what_a_worker_finishes_with {
            pool::Pool::builder().build_with(|_| Ok(()), |_| Shared::new(0));
        }
        a_blocking_job { blocking::spawn(move || drop(value)); }
        a_blocking_jobs_output { blocking::spawn(|| Shared::new(0)); }
        an_awaited_blocking_job { blocking::run(move || drop(value)); }
        a_wake_callback { runtime.set_wake_callback(move || drop(value.clone())); }
        a_watchdogs_hook {
            Runtime::builder().watchdog(Default::default(), move |_| drop(value.clone()));
        }
        the_message_of_a_remote_sender {
            let (tx, _) = sync::remote::channel(1);
            tx.try_send(value);
            send(tx);
        }
        the_message_of_a_remote_receiver {
            let (tx, rx) = sync::remote::channel(1);
            tx.try_send(value);
            send(rx);
        }
        the_message_of_a_realtime_sender {
            let tx = sync::remote::channel(1).0.into_realtime(Default::default());
            tx.try_send(value);
            send(tx);
        }
        the_future_in_a_timeout { send(onbeat::time::timeout(Default::default(), async { value })); }
    }
}

/// What the runtime keeps may outlast its spawner, so it borrows nothing.
mod no_borrow {
    twins! {
        right: "let value = &0;",
        wrong: "let local = 0; let value = &local;",

        a_task { onbeat::spawn(async move { *value }); }
        a_task_of_a_runtime { runtime.spawn(async move { *value }); }
        a_task_that_waits_for_room { task::Builder::new().spawn_when_room(async move { *value }); }
        a_fiber { fiber::spawn(move || *value); }
        a_step { step::spawn(move |_| Ok(*value).map(|_| Step::Done)); }
        what_a_step_waits_on {
            let _ = move |cx: &mut step::Context<'_>| cx.wait_on(async move { *value });
        }
        a_task_of_a_group { task::Group::new().spawn(async move { *value }); }
        a_fiber_of_a_group { task::Group::new().spawn_fiber(move || *value); }
        a_sent_future { there.spawn(async move { *value }); }
        a_post { there.post(move || assert_eq!(*value, 0)); }
        a_blocking_job { blocking::spawn(move || *value); }
        an_awaited_blocking_job { blocking::run(move || *value); }
        a_panic_hook { Runtime::builder().on_panic(move |_| assert_eq!(*value, 0)); }
    }
}

/// The runtime's regions are its own for ever.
mod regions {
    twins! {
        right: "let region = vec![0].leak();",
        wrong: "let region = &mut [0];",

        for_tasks { Runtime::builder().task_region(region); }
        for_stacks { Runtime::builder().stack_region(region); }
    }
}

/// A borrow cannot be ended early, or carried out of where it is lent.
mod lifetimes {
    twins! {
        right: "macro_rules! wrongly { ($code:expr) => { () } }",
        wrong: "macro_rules! wrongly { ($code:expr) => { $code } }",

        a_guard_keeps_its_mutex {
            let mutex = sync::Mutex::new(0);
            let guard = mutex.try_lock();
            wrongly!(drop(mutex));
            drop(guard);
        }
        a_locked_value_keeps_its_guard {
            let mutex = sync::Mutex::new(0);
            let guard = mutex.try_lock().unwrap();
            let value = &*guard;
            wrongly!(drop(guard));
            assert_eq!(*value, 0);
        }
        a_wait_keeps_its_primitive {
            let semaphore = sync::Semaphore::new(0);
            let wait = semaphore.acquire();
            wrongly!(drop(semaphore));
            drop(wait);
        }
        a_read_keeps_its_buffer {
            |stream: net::TcpStream| {
                let mut buffer = vec![0];
                let read = stream.read(&mut buffer);
                wrongly!(drop(buffer));
                drop(read);
            };
        }
        a_read_keeps_its_socket {
            |stream: net::TcpStream, buffer: &mut [u8]| {
                let read = stream.read(buffer);
                wrongly!(drop(stream));
                drop(read);
            };
        }
        a_borrowed_wait_keeps_its_descriptor {
            |socket: std::net::UdpSocket| {
                let wait = onbeat::io::readable(&socket);
                wrongly!(drop(socket));
                drop(wait);
            };
        }
        one_operation_at_a_time_has_a_files_position {
            |mut file: onbeat::fs::File| {
                let first = file.write(b"");
                wrongly!(drop(file.write(b"")));
                drop(first);
            };
        }
        a_task_local_stays_in_its_closure {
            onbeat::task_local!(static NAME: String = String::new());
            let _ = NAME.with(|name| wrongly!(name));
        }
        a_steps_context_lasts_for_one_call {
            let mut kept = Vec::new();
            kept.push(None::<&step::Context<'_>>);
            step::spawn(move |cx| Ok(wrongly!(kept.push(Some(cx)))).map(|()| Step::Done));
        }
        a_fiber_scope_stays_in_its_body { fiber::scope(|scope| wrongly!(scope)); }
        a_fiber_scope_stays_out_of_its_childrens_outputs {
            fiber::scope(|scope| scope.spawn(async move { wrongly!(scope) }));
        }
        a_fiber_scope_stays_out_of_other_tasks {
            fiber::scope(|scope| onbeat::spawn(async move { wrongly!(scope.cancel()) }));
        }
        a_scoped_future_cannot_borrow_from_the_body {
            fiber::scope(|scope| {
                let local = 0;
                scope.spawn(async { wrongly!(assert_eq!(local, 0)) }).is_ok()
            });
        }
        a_scoped_fiber_cannot_borrow_from_the_body {
            fiber::scope(|scope| {
                let local = 0;
                scope.spawn_fiber(|| wrongly!(assert_eq!(local, 0))).is_ok()
            });
        }
        a_scoped_step_cannot_borrow_from_the_body {
            fiber::scope(|scope| {
                let local = 0;
                scope.spawn_step(|_| Ok(wrongly!(assert_eq!(local, 0))).map(|()| Step::Done)).is_ok()
            });
        }
        a_scoped_handle_keeps_what_its_output_borrows {
            let text = String::new();
            let handle = fiber::scope(|scope| scope.spawn(async { text.as_str() }));
            wrongly!(drop(text));
            drop(handle);
        }
        the_child_of_an_async_scope_cannot_borrow_from_the_body {
            task::scope(async |scope| {
                let local = 0;
                scope.spawn(async { wrongly!(assert_eq!(local, 0)) });
            });
        }
        an_async_scope_keeps_what_its_children_borrow {
            let text = String::new();
            let borrowed = &text;
            let running = task::scope(async move |scope| _ = scope.spawn(async move { borrowed }));
            wrongly!(drop(text));
            drop(running);
        }
    }
}
