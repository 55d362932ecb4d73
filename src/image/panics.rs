//! A codec that panics has met data that it did not expect, so the caller hears of a corrupt file.

use std::cell::{Cell, RefCell};
use std::sync::{Once, mpsc};
use std::{panic, thread};

use super::format::Format;
use crate::error::{Code, Error, Result, guard};

thread_local! {
    static IS_IN_CODEC: Cell<bool> = const { Cell::new(false) };
    /// Only an isolated thread has it.
    static ISOLATION: RefCell<Option<Isolation>> = const { RefCell::new(None) };
}

struct Isolation {
    has_panicked: bool,
    report_loss: Box<dyn Fn()>,
}

fn senseless(format: Format) -> Error {
    format.corrupt("the decoder could not make sense of it")
}

/// Runs a codec that has `extern "C"` functions inside, on a thread of its own with a large stack.
///
/// A panic that meets such a function raises a second one, after whose hook the process aborts. So that hook
/// never returns: the thread and its memory are lost, and the process goes on.
pub fn isolate<T: Send + 'static>(
    format: Format,
    body: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    const STACK_BYTES: usize = 8 << 20;

    let (sender, receiver) = mpsc::channel();
    let work = move || {
        let lost = sender.clone();
        let report_loss = Box::new(move || _ = lost.send(Err(senseless(format))));
        ISOLATION.set(Some(Isolation { has_panicked: false, report_loss }));
        _ = sender.send(contain_panic(format, body));
    };
    let builder = thread::Builder::new().name("tenon-codec".into()).stack_size(STACK_BYTES);
    builder
        .spawn(work)
        .map_err(|error| Error::new(Code::OutOfMemory, format!("could not start a thread: {error}")))?;
    receiver.recv().unwrap_or_else(|_| Err(senseless(format)))
}

fn stop_for_good_at_second_panic() {
    ISOLATION.with_borrow_mut(|isolation| {
        if let Some(isolation) = isolation
            && std::mem::replace(&mut isolation.has_panicked, true)
        {
            (isolation.report_loss)();
            loop {
                thread::park();
            }
        }
    });
}

pub fn contain_panic<T>(format: Format, body: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();

    // Otherwise whoever uploads files could fill the server's log. Panics elsewhere are still printed.
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if IS_IN_CODEC.get() { stop_for_good_at_second_panic() } else { print(info) }
        }));
    });
    let was_in_codec = IS_IN_CODEC.replace(true);
    let outcome = guard(body);
    IS_IN_CODEC.set(was_in_codec);
    outcome.map_err(|error| match error.code {
        Code::Internal => senseless(format),
        _ => error,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_a_corrupt_file() {
        let outcome = contain_panic::<()>(Format::WebP, || panic!("an index is out of bounds"));
        assert_eq!(outcome.unwrap_err().code, Code::ImageCorrupt);
    }

    #[test]
    fn a_panic_that_cannot_unwind_costs_only_an_isolated_thread() {
        extern "C" fn filter() {
            panic!("an index is out of bounds");
        }
        const IS_CHILD: &str = "TENON_TEST_IS_CHILD";
        const SURVIVED: i32 = 42;

        // The stopped thread is inside the panic hook, which the test harness would wait for ever to replace.
        if std::env::var_os(IS_CHILD).is_none() {
            let mut command = std::process::Command::new(std::env::current_exe().unwrap());
            let output = command.arg("a_panic_that_cannot_unwind").env(IS_CHILD, "1").output().unwrap();
            return assert_eq!(output.status.code(), Some(SURVIVED));
        }
        let outcome = isolate(Format::Avif, || {
            filter();
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().code, Code::ImageCorrupt);
        assert_eq!(isolate(Format::Avif, || Ok(7)).unwrap(), 7);
        std::process::exit(SURVIVED);
    }

    #[test]
    fn a_panic_prints_nothing() {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        let output = command.args(["--nocapture", "a_panic_is_a_corrupt_file"]).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    }
}
