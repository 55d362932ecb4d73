//! Sizes, numbers and tensors, made up from a fuzzer's bytes.

use crate::error::Result;
use crate::model::item::{Item, List};
use crate::model::strings::Strings;
use crate::model::view::{View, channels_last, plain_order};
use crate::ops::Context;
use crate::ops::cast::cast;
use crate::tensor::{DType, Shape, Tensor};

const EXTREMES: [i64; 8] = [-1, -2, -5, 64, 1 << 16, i32::MAX as i64, i64::MAX, i64::MIN];

pub struct Choices(pub std::vec::IntoIter<u8>);

impl Choices {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0.next().map_or(0, |byte| usize::from(byte) % limit)
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    pub fn size(&mut self) -> usize {
        self.pick(&[1, 1, 1, 1, 2, 2, 2, 2, 3, 4, 4, 0])
    }

    pub fn integer(&mut self) -> i64 {
        if self.below(12) == 11 { self.pick(&EXTREMES) } else { self.pick(&[1, 1, 1, 0, 0, 2, 2, 3, -1]) }
    }

    pub fn tensor(
        &mut self,
        cx: &dyn Context,
        strings: &mut Strings,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        if dtype == DType::String {
            return strings.tensor(cx, shape, std::iter::repeat_with(|| self.pick(&["", "a b", "12", "é"])));
        }
        let real = |choices: &mut Self| match choices.below(8) {
            7 => choices.pick(&[f64::NAN, f64::INFINITY, 1e-9, 0.5, -1e30]),
            _ => choices.integer() as f64,
        };
        let wide = cx.build(
            shape,
            if dtype.is_integer() { DType::I64 } else { DType::F64 },
            |out: &mut [u64]| {
                out.fill_with(
                    || if dtype.is_integer() { self.integer() as u64 } else { real(self).to_bits() },
                );
                Ok(())
            },
        )?;
        let value = cast(cx, &wide, dtype)?;
        cx.read(&value)?;
        Ok(value)
    }

    /// Later inputs are mostly sizes and indices.
    pub fn item(
        &mut self,
        cx: &dyn Context,
        strings: &mut Strings,
        like: &[usize],
        index: usize,
    ) -> Result<Item> {
        let (rank, other): (_, Shape) = (like.len(), like.iter().map(|_| self.size()).collect());
        let shapes: [&[usize]; 11] = [
            like,
            like,
            &other,
            &[],
            &[],
            &[1],
            &[rank],
            &[rank, 2],
            &[2 * rank],
            &[2],
            &like[self.below(rank)..],
        ];
        let shape = if index == 0 && self.below(4) > 0 { like } else { self.pick(&shapes) };
        let rare = self.pick(&DType::ALL);
        let dtype = self.pick(&[
            DType::F32,
            DType::F32,
            if index == 0 { DType::F32 } else { DType::I64 },
            DType::I64,
            rare,
        ]);
        let tensor = self.tensor(cx, strings, shape, dtype)?;
        Ok(match self.below(16) {
            15 => Item::Nothing,
            14 => List::of(vec![tensor; self.below(3)]).into(),
            10.. => View::new(tensor, &channels_last(shape.len())).into(),
            _ => View::new(tensor, &plain_order(shape.len())).into(),
        })
    }
}
