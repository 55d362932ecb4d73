//! Outputs of a model that stay in native memory until JavaScript reads them, or forgets them.
//!
//! Unlike a handle, such a value goes with its JavaScript object: onnxruntime's tensors need no `dispose`.

use std::cell::Cell;
use std::sync::Arc;

use napi_derive::napi;

use super::{Session, entry};
use crate::error::{Code, bail};
use crate::tensor::Value;

thread_local! {
    static KEPT_BYTES: Cell<usize> = const { Cell::new(0) };
}

#[napi]
pub struct Kept {
    value: Option<Arc<Value>>,
}

#[napi]
impl Kept {
    /// Whether each of its `rows` rows starts with the same row of `other`.
    #[napi]
    pub fn continues(&self, other: &Kept, rows: u32) -> bool {
        let [long, short] = [self, other].map(|kept| kept.value.as_ref()?.buffer_at_hand());
        let Some((long, short)) = long.zip(short).filter(|(long, short)| long.dtype() == short.dtype())
        else {
            return false;
        };
        let [long, short] = [long, short].map(|buffer| {
            let bytes = buffer.of::<u8>();
            bytes.chunks((bytes.len() / rows.max(1) as usize).max(1))
        });
        long.zip(short).all(|(long, short)| long.starts_with(short))
    }

    #[napi]
    pub fn free(&mut self) {
        let bytes = self.value.take().map_or(0, |value| value.bytes());
        KEPT_BYTES.set(KEPT_BYTES.get() - bytes);
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.free();
    }
}

#[napi]
impl Session {
    /// Takes over a handle, unless this thread would then keep more than `max_bytes` in all.
    #[napi]
    pub fn keep(&mut self, handle: f64, max_bytes: f64) -> napi::Result<Option<Kept>, Code> {
        entry(|| {
            let total = KEPT_BYTES.get() + self.handles.get(handle)?.bytes();
            if total as f64 > max_bytes {
                return Ok(None);
            }
            let value = Some(self.handles.remove(handle)?);
            KEPT_BYTES.set(total);
            Ok(Some(Kept { value }))
        })
    }

    /// Ends a handle from [`Self::lend`]. Unlike `dispose`, it leaves the value its packed forms for the next run.
    #[napi]
    pub fn give_back(&mut self, handle: f64) -> napi::Result<(), Code> {
        entry(|| self.handles.remove(handle).map(drop))
    }

    /// A new handle to what is kept.
    #[napi]
    pub fn lend(&mut self, kept: &Kept) -> napi::Result<f64, Code> {
        entry(|| {
            let Some(value) = &kept.value else { bail!(InvalidHandle, "the tensor is disposed") };
            self.handles.insert(value.clone())
        })
    }
}
