use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::dtype::DType;
use super::identity::Identity;
use super::pool::Buffer;
use super::weights::Holding;
use crate::error::{Result, bail};

/// Another form of a value, such as its packed one, and the op that makes it.
struct Derived {
    key: Arc<dyn Identity>,
    form: Arc<Value>,
}

/// Storage that is written once. Handles, queued ops and pending reads share it by reference count.
pub struct Value {
    dtype: DType,
    len: usize,
    contents: OnceLock<Result<Buffer>>,
    /// For a weight of a model, which has no `contents` of its own.
    weight: Option<Box<Holding>>,
    /// What every element is, where that is known without running anything.
    uniform: OnceLock<f64>,
    derived: Mutex<Vec<Derived>>,
    /// Where the op that computes this is: its place in the queue, or its line in a recording.
    ticket: AtomicU64,
    awaited: AtomicBool,
    may_vanish: AtomicBool,
}

impl Value {
    pub fn pending(dtype: DType, len: usize) -> Arc<Self> {
        Self::new(dtype, len, None)
    }

    pub fn of_weight(weight: Holding) -> Arc<Self> {
        Self::new(weight.dtype(), weight.element_count(), Some(Box::new(weight)))
    }

    fn new(dtype: DType, len: usize, weight: Option<Box<Holding>>) -> Arc<Self> {
        Arc::new(Self {
            dtype,
            len,
            contents: OnceLock::new(),
            weight,
            uniform: OnceLock::new(),
            derived: Mutex::default(),
            ticket: AtomicU64::new(0),
            awaited: AtomicBool::new(false),
            may_vanish: AtomicBool::new(false),
        })
    }

    pub fn ready(buffer: Buffer) -> Arc<Self> {
        let value = Self::pending(buffer.dtype(), buffer.len());
        value.complete(Ok(buffer));
        value
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// Whether the op that computes this has ended, well or badly.
    pub fn is_ready(&self) -> bool {
        self.contents.get().is_some() || self.weight.is_some()
    }

    pub fn weight(&self) -> Option<&Holding> {
        self.weight.as_deref()
    }

    /// Whether it has been computed, without the cost of [`Self::buffer`] for a weight.
    pub fn check(&self) -> Result<()> {
        if self.weight.is_some() { Ok(()) } else { self.buffer().map(drop) }
    }

    pub fn complete(&self, result: Result<Buffer>) {
        _ = self.contents.set(result);
    }

    pub fn buffer(&self) -> Result<&Buffer> {
        match (self.contents.get(), &self.weight) {
            (Some(contents), _) => contents.as_ref().map_err(Clone::clone),
            (None, Some(weight)) => weight.elements(),
            (None, None) => bail!(Internal, "a tensor was read before it was computed"),
        }
    }

    /// The buffer, unless that has yet to be computed or is a weight's.
    pub fn buffer_at_hand(&self) -> Option<&Buffer> {
        self.contents.get()?.as_ref().ok()
    }

    /// Takes the buffer for reuse, unless something else can still read it.
    pub fn try_take(self: &mut Arc<Self>) -> Option<Buffer> {
        let value = Arc::get_mut(self).filter(|value| value.buffer_at_hand().is_some())?;
        value.derived.get_mut().clear();
        value.contents.take()?.ok()
    }

    pub fn uniform(&self) -> Option<f64> {
        self.uniform.get().copied()
    }

    pub fn mark_uniform(&self, element: f64) {
        _ = self.uniform.set(element);
    }

    /// A packed form of this value, unless making it has failed.
    pub fn derived(&self, key: &dyn Identity) -> Option<Arc<Self>> {
        let mut forms = self.derived.lock();
        forms.retain(|known| !matches!(known.form.contents.get(), Some(Err(_))));
        forms.iter().find(|known| known.key.equals(key)).map(|known| known.form.clone())
    }

    pub fn keep_derived(&self, key: Arc<dyn Identity>, form: Arc<Self>) {
        let mut forms = self.derived.lock();
        forms.retain(|known| !known.key.equals(&*key));
        forms.push(Derived { key, form });
    }

    /// For a value that leaves its queue: no other queue could compute those forms.
    pub fn forget_unready_derived(&self) {
        self.derived.lock().retain(|known| known.form.is_ready());
    }

    /// For a value that loses its handle. A weight's forms stay, for its model.
    pub fn take_derived(&self) -> impl Iterator<Item = Arc<Self>> + use<> {
        let forms =
            if self.weight.is_some() { Vec::new() } else { std::mem::take(&mut *self.derived.lock()) };
        forms.into_iter().map(|known| known.form)
    }

    pub fn ticket(&self) -> u64 {
        self.ticket.load(Ordering::Relaxed)
    }

    pub fn set_ticket(&self, ticket: u64) {
        self.ticket.store(ticket, Ordering::Relaxed);
    }

    /// Whether the memory limit has left this out, in the hope that fusion will.
    pub fn may_vanish(&self) -> bool {
        self.may_vanish.load(Ordering::Relaxed)
    }

    pub fn set_may_vanish(&self, may_vanish: bool) {
        self.may_vanish.store(may_vanish, Ordering::Relaxed);
    }

    /// Whether a thread sleeps until this is ready. Only read and written under the queue's lock.
    pub fn is_awaited(&self) -> bool {
        self.awaited.load(Ordering::Relaxed)
    }

    pub fn set_awaited(&self) {
        self.awaited.store(true, Ordering::Relaxed);
    }
}
