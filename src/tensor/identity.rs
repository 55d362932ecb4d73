//! Equality and hashing for values whose type is only known at run time.

use std::any::Any;
use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};

/// Any type that derives `Debug`, `PartialEq`, `Eq` and `Hash` has this.
pub trait Identity: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn Identity) -> bool;

    fn hash_into(&self, state: &mut dyn Hasher);
}

impl<T: Any + Debug + Send + Sync + Eq + Hash> Identity for T {
    fn equals(&self, other: &dyn Identity) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut state: &mut dyn Hasher) {
        (self.type_id(), self).hash(&mut state);
    }
}

/// A number that is compared by its bits, so that a NaN equals itself and the two zeros differ.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Real(u64);

impl Real {
    pub fn new(number: impl Into<f64>) -> Self {
        Self(number.into().to_bits())
    }

    pub fn double(self) -> f64 {
        f64::from_bits(self.0)
    }

    pub fn single(self) -> f32 {
        self.double() as f32
    }
}

impl Debug for Real {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.double().fmt(f)
    }
}
