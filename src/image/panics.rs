//! A codec that panics has met data that it did not expect, so the caller hears of a corrupt file.

use std::cell::Cell;
use std::panic;
use std::sync::Once;

use super::format::Format;
use crate::error::{Code, Result, guard};

thread_local! {
    static IS_IN_CODEC: Cell<bool> = const { Cell::new(false) };
}

pub fn contain_panic<T>(format: Format, body: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();

    // Otherwise whoever uploads files could fill the server's log. Panics elsewhere are still printed.
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_IN_CODEC.get() {
                print(info);
            }
        }));
    });
    let was_in_codec = IS_IN_CODEC.replace(true);
    let outcome = guard(body);
    IS_IN_CODEC.set(was_in_codec);
    outcome.map_err(|error| match error.code {
        Code::Internal => format.corrupt("the decoder could not make sense of it"),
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
    fn a_panic_prints_nothing() {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        let output = command.args(["--nocapture", "a_panic_is_a_corrupt_file"]).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    }
}
