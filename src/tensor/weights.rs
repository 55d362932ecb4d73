//! The process-wide store of models' weights.
//!
//! Equal weights are kept once, whichever session or worker loads them, and so are the forms that kernels read.
//! Once a weight has a form that can be undone, its own elements are dropped, and made again if anything asks.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use highway::{HighwayHash, HighwayHasher, Key};
use parking_lot::Mutex;

use super::dtype::DType;
use super::identity::Identity;
use super::pool::{Buffer, Claim, Pool};
use crate::error::Result;

/// Gives back what a form was made from, bit for bit.
pub trait Undo: Send + Sync {
    fn undo(&self, form: &Buffer, source: &mut Buffer);
}

/// How to make a form of a weight.
pub struct Recipe {
    pub key: Arc<dyn Identity>,
    pub undo: Option<Arc<dyn Undo>>,
    pub dtype: DType,
    pub len: usize,
}

type Fingerprint = (DType, [u64; 2]);

static STORE: LazyLock<Mutex<HashMap<Fingerprint, Weak<Weight>>>> = LazyLock::new(Mutex::default);

/// The hash has a secret key, so no file can be made to collide with another model's weights.
fn fingerprint(contents: &Buffer) -> Fingerprint {
    static SECRET: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let key = Key([0, 1, 2, 3].map(|word| SECRET.hash_one(word)));
    (contents.dtype(), HighwayHasher::new(key).hash128(contents.of()))
}

struct Weight {
    /// A form has none: it is found through its source.
    fingerprint: Option<Fingerprint>,
    dtype: DType,
    len: usize,
    /// Held while a form is made, so that two workers do not both make it.
    state: Mutex<State>,
}

struct State {
    elements: Elements,
    /// Each lasts while a model holds it.
    forms: Vec<(Arc<dyn Identity>, Weak<Weight>)>,
}

enum Elements {
    Kept(Arc<Buffer>),
    /// They last only while a model reads them as they are.
    Dropped {
        in_use: Weak<Buffer>,
        form: Arc<Weight>,
        undo: Arc<dyn Undo>,
    },
}

impl Weight {
    fn new(fingerprint: Option<Fingerprint>, dtype: DType, len: usize, elements: Elements) -> Arc<Self> {
        Arc::new(Self { fingerprint, dtype, len, state: Mutex::new(State { elements, forms: Vec::new() }) })
    }

    fn intern(fingerprint: Fingerprint, len: usize, elements: Elements) -> Arc<Self> {
        let mut store = STORE.lock();
        if let Some(known) = store.get(&fingerprint).and_then(Weak::upgrade) {
            return known;
        }
        let weight = Self::new(Some(fingerprint), fingerprint.0, len, elements);
        store.insert(fingerprint, Arc::downgrade(&weight));
        weight
    }

    fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }

    fn elements(&self, state: &mut State) -> Result<Arc<Buffer>> {
        let (in_use, form, undo) = match &mut state.elements {
            Elements::Kept(elements) => return Ok(elements.clone()),
            Elements::Dropped { in_use, form, undo } => (in_use, form, undo),
        };
        if let Some(elements) = in_use.upgrade() {
            return Ok(elements);
        }
        let form = form.elements(&mut form.state.lock())?;
        let mut elements = Buffer::unpooled(self.dtype, self.len)?;
        undo.undo(&form, &mut elements);
        let elements = Arc::new(elements);
        *in_use = Arc::downgrade(&elements);
        Ok(elements)
    }

    fn form(
        &self,
        recipe: &Recipe,
        make: impl FnOnce(&Buffer, &mut Buffer) -> Result<()>,
    ) -> Result<Arc<Self>> {
        let state = &mut *self.state.lock();
        state.forms.retain(|(_, form)| form.strong_count() > 0);
        let mut known = state.forms.iter().filter(|(key, _)| key.equals(&*recipe.key));
        if let Some(form) = known.find_map(|(_, form)| form.upgrade()) {
            return Ok(form);
        }
        let source = self.elements(state)?;
        let mut contents = Buffer::unpooled(recipe.dtype, recipe.len)?;
        make(&source, &mut contents)?;
        let form = Self::new(None, recipe.dtype, recipe.len, Elements::Kept(Arc::new(contents)));
        state.forms.push((recipe.key.clone(), Arc::downgrade(&form)));
        if let Some(undo) = recipe.undo.clone() {
            state.elements = Elements::Dropped { in_use: Arc::downgrade(&source), form: form.clone(), undo };
        }
        Ok(form)
    }
}

impl Drop for Weight {
    fn drop(&mut self) {
        let Some(fingerprint) = &self.fingerprint else { return };
        let mut store = STORE.lock();
        // Another thread may have loaded the same weight again since the last user let go of this one.
        if store.get(fingerprint).is_some_and(|known| known.strong_count() == 0) {
            store.remove(fingerprint);
        }
    }
}

/// One model's hold on a weight. What it needs counts against its own memory limit, shared or not.
pub struct Holding {
    weight: Arc<Weight>,
    pool: Arc<Pool>,
    /// `None` while a form stands in for the elements.
    claim: Mutex<Option<Claim>>,
    in_use: OnceLock<Arc<Buffer>>,
}

impl Holding {
    /// The weight that `fill` writes.
    pub fn new(
        pool: &Arc<Pool>,
        dtype: DType,
        len: usize,
        fill: impl FnOnce(&mut Buffer) -> Result<()>,
    ) -> Result<Self> {
        let claim = pool.claim(len * dtype.size())?;
        let mut contents = Buffer::unpooled(dtype, len)?;
        fill(&mut contents)?;
        let weight = Weight::intern(fingerprint(&contents), len, Elements::Kept(Arc::new(contents)));
        Ok(Self::of(weight, pool, claim))
    }

    /// A weight that only `undo` makes from this one, for as long as something needs its elements.
    pub fn expanded(&self, dtype: DType, len: usize, undo: Arc<dyn Undo>) -> Result<Self> {
        let claim = self.pool.claim(self.weight.bytes())?;
        let elements = Elements::Dropped { in_use: Weak::new(), form: self.weight.clone(), undo };
        let (_, [first, second]) = self.weight.fingerprint.expect("a weight that is not a form");
        let fingerprint = (dtype, [first, second ^ len as u64]);
        Ok(Self::of(Weight::intern(fingerprint, len, elements), &self.pool, claim))
    }

    fn of(weight: Arc<Weight>, pool: &Arc<Pool>, claim: Claim) -> Self {
        Self { weight, pool: pool.clone(), claim: Mutex::new(Some(claim)), in_use: OnceLock::new() }
    }

    pub fn dtype(&self) -> DType {
        self.weight.dtype
    }

    pub fn element_count(&self) -> usize {
        self.weight.len
    }

    /// The weight's own elements, which from now on last as long as this hold does.
    pub fn elements(&self) -> Result<&Buffer> {
        if let Some(elements) = self.in_use.get() {
            return Ok(elements);
        }
        let mut claim = self.claim.lock();
        if claim.as_ref().is_none_or(|claim| claim.bytes() < self.weight.bytes()) {
            *claim = Some(self.pool.claim(self.weight.bytes())?);
        }
        let elements = self.weight.elements(&mut self.weight.state.lock())?;
        Ok(self.in_use.get_or_init(|| elements))
    }

    /// A hold on a form of the weight, which `make` fills unless some model has had it made before.
    pub fn form(
        &self,
        recipe: &Recipe,
        make: impl FnOnce(&Buffer, &mut Buffer) -> Result<()>,
    ) -> Result<Self> {
        let claim = self.pool.claim(recipe.len * recipe.dtype.size())?;
        let form = self.weight.form(recipe, make)?;
        let mut own_claim = self.claim.lock();
        if recipe.undo.is_some() && self.in_use.get().is_none() {
            *own_claim = None;
        }
        Ok(Self::of(form, &self.pool, claim))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Eq, Hash)]
    struct Reverse;

    impl Undo for Reverse {
        fn undo(&self, form: &Buffer, source: &mut Buffer) {
            source.of_mut::<u8>().copy_from_slice(form.of());
            source.of_mut::<u8>().reverse();
        }
    }

    fn hold(pool: &Arc<Pool>, bytes: &[u8]) -> Holding {
        let fill = |buffer: &mut Buffer| {
            buffer.of_mut().copy_from_slice(bytes);
            Ok(())
        };
        Holding::new(pool, DType::U8, bytes.len(), fill).unwrap()
    }

    fn reversed(holding: &Holding, makings: &mut usize) -> Holding {
        let len = holding.element_count();
        let recipe = Recipe { key: Arc::new(Reverse), undo: Some(Arc::new(Reverse)), dtype: DType::U8, len };
        let make = |source: &Buffer, form: &mut Buffer| {
            *makings += 1;
            Reverse.undo(source, form);
            Ok(())
        };
        holding.form(&recipe, make).unwrap()
    }

    #[test]
    fn equal_weights_and_their_forms_are_shared_and_go_with_their_last_user() {
        let pools = [Pool::new(), Pool::new()];
        let [first, second] = pools.each_ref().map(|pool| hold(pool, b"shared"));
        assert!(Arc::ptr_eq(&first.weight, &second.weight));
        assert!(!Arc::ptr_eq(&first.weight, &hold(&pools[0], b"shares").weight));

        let mut makings = 0;
        let forms = [&first, &second].map(|holding| reversed(holding, &mut makings));
        assert_eq!((makings, forms[1].elements().unwrap().of::<u8>()), (1, &b"derahs"[..]));

        let (fingerprint, form) = (first.weight.fingerprint.unwrap(), Arc::downgrade(&forms[0].weight));
        drop((first, forms));
        assert_eq!(pools[0].usage().live_bytes, 0);
        assert!(STORE.lock().contains_key(&fingerprint) && form.strong_count() > 0);
        drop(second);
        assert!(!STORE.lock().contains_key(&fingerprint) && form.strong_count() == 0);
    }

    #[test]
    fn a_source_is_dropped_for_its_form_and_recovered_on_demand() {
        let pool = Pool::new();
        let source = hold(&pool, b"recovered");
        let original = Arc::downgrade(&source.weight.elements(&mut source.weight.state.lock()).unwrap());
        let form = reversed(&source, &mut 0);
        let _form_of_form = reversed(&form, &mut 0);
        assert_eq!((original.strong_count(), pool.usage().live_bytes), (0, 9));

        assert_eq!(source.elements().unwrap().of::<u8>(), b"recovered");
        assert_eq!(pool.usage().live_bytes, 18);
    }
}
