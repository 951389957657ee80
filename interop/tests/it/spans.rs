//! `tracing` spans stay with their own task or fiber.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;

use onbeat::{Runtime, fiber, task};
use tracing::span::Id;
use tracing::subscriber::{DefaultGuard, set_default};
use tracing::{Event, Instrument, Subscriber, info, info_span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Registry};

thread_local! {
    /// The spans around each event, as `outer/inner`.
    static PATHS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    static OPEN: Cell<isize> = const { Cell::new(0) };
    static PANICS_AT_EXIT: Cell<bool> = const { Cell::new(false) };
}

struct Recorder;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_event(&self, event: &Event<'_>, cx: Context<'_, S>) {
        let spans = cx.event_scope(event).into_iter().flat_map(|scope| scope.from_root());
        let path = spans.map(|span| span.name()).collect::<Vec<_>>().join("/");
        PATHS.with_borrow_mut(|paths| paths.push(path));
    }

    fn on_new_span(&self, _: &tracing::span::Attributes<'_>, _: &Id, _: Context<'_, S>) {
        OPEN.set(OPEN.get() + 1);
    }

    fn on_close(&self, _: Id, _: Context<'_, S>) {
        OPEN.set(OPEN.get() - 1);
    }

    fn on_exit(&self, _: &Id, _: Context<'_, S>) {
        assert!(!PANICS_AT_EXIT.take(), "the subscriber panics");
    }
}

fn listen() -> (Runtime, DefaultGuard) {
    (Runtime::new().unwrap(), set_default(Registry::default().with(Recorder)))
}

#[test]
fn tasks_that_wait_inside_spans_each_see_only_their_own() {
    let (runtime, _listening) = listen();
    let around = info_span!("main").entered();
    let _fiber = runtime.spawn_fiber(|| {
        let (_outer, inner) = (info_span!("fiber").entered(), info_span!("inner").entered());
        fiber::yield_now().unwrap();
        info!("");
        drop(inner);
        fiber::yield_now().unwrap();
        info!("");
    });
    let log_twice = async || {
        for _ in 0..2 {
            task::yield_now().await;
            info!("");
        }
    };
    let _guarded = runtime.spawn(async move {
        let _span = info_span!("guarded").entered();
        log_twice().await;
    });
    let _instrumented =
        runtime.spawn(async move { log_twice().await }.instrument(info_span!("wrapped")));
    let _bare = runtime.spawn(async move { log_twice().await });
    runtime.block_on(async {
        let _span = info_span!("root").entered();
        log_twice().await;
    });
    drop(around);

    let others = ["main/guarded", "main/wrapped", "main", "main/root"];
    assert_eq!(
        PATHS.take(),
        [&["main/fiber/inner"], &others[..], &["main/fiber"], &others].concat()
    );
    assert_eq!(OPEN.get(), 0);
}

#[test]
fn a_cancelled_task_cleans_up_inside_its_span_and_closes_it() {
    struct LogOnDrop;

    impl Drop for LogOnDrop {
        fn drop(&mut self) {
            info!("");
        }
    }

    let (runtime, _listening) = listen();
    let _task = runtime.spawn(async {
        let _span = info_span!("task").entered();
        let _log = LogOnDrop;
        pending::<()>().await;
    });
    let _fiber = runtime.spawn_fiber(|| {
        let _span = info_span!("fiber").entered();
        let _log = LogOnDrop;
        fiber::wait(pending::<()>())
    });
    runtime.run_until_idle();
    info!("");
    drop(runtime);
    let mut paths = PATHS.take();
    paths.sort();
    assert_eq!((paths, OPEN.get()), (["", "fiber", "task"].map(String::from).to_vec(), 0));
}

#[test]
fn a_subscribers_panic_does_not_cut_a_scope_short() {
    let (runtime, _listening) = listen();
    let has_ended = Rc::new(Cell::new(false));
    let parent = runtime.spawn_fiber(move || {
        let grandchild = async {
            for _ in 0..10 {
                task::yield_now().await;
            }
            has_ended.set(true);
        };
        let child = || {
            let _span = info_span!("child").entered();
            PANICS_AT_EXIT.set(true);
            fiber::scope(|inner| inner.spawn(grandchild).is_ok())
        };
        fiber::scope(|outer| outer.spawn_fiber(child).is_ok()).unwrap();
        has_ended.get()
    });
    assert!(runtime.block_on(parent.unwrap()).unwrap() && !PANICS_AT_EXIT.get());
}
