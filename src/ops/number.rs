//! What the ops outside the float32 kernels need of an element.

use std::ops::{Add, Mul};

use bytemuck::Pod;

/// One of the types that arithmetic is done in. Integers wrap, and floats hand a NaN on.
pub trait Number: Pod + PartialOrd + Send + Sync {
    const ZERO: Self;
    const ONE: Self;
    const LOWEST: Self;
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    fn is_unordered(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if (self > other) | self.is_unordered() { self } else { other }
    }

    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if (self < other) | self.is_unordered() { self } else { other }
    }
}

macro_rules! numbers {
    ($($type:ident)*: $lowest:ident $highest:ident $plus:ident $times:ident) => {$(
        impl Number for $type {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;
            const LOWEST: Self = Self::$lowest;
            const HIGHEST: Self = Self::$highest;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
        }
    )*};
}

numbers!(i32 i64 u64: MIN MAX wrapping_add wrapping_mul);
numbers!(f32 f64: NEG_INFINITY INFINITY add mul);
