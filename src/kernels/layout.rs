//! Strided views. Slicing, transposing, reversing, tiling and broadcasting are all a read through one.

use bytemuck::Pod;
use smallvec::{SmallVec, smallvec};

use super::Cpu;
use super::transpose::{self, Transposition};

pub type Strides = SmallVec<[isize; 6]>;

/// The strides of a row-major array.
pub fn dense_strides(shape: &[usize]) -> Strides {
    let mut strides: Strides = smallvec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis] as isize;
    }
    strides
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    offset: isize,
    /// Size and stride, innermost first, with all axes merged that can be. Never empty.
    axes: SmallVec<[(usize, isize); 4]>,
}

impl Layout {
    pub fn new(offset: isize, shape: &[usize], strides: &[isize]) -> Self {
        let mut axes = SmallVec::<[(usize, isize); 4]>::new();
        for (&size, &stride) in shape.iter().zip(strides).rev().filter(|&(&size, _)| size != 1) {
            match axes.last_mut() {
                Some((inner_size, inner_stride)) if stride == *inner_size as isize * *inner_stride => {
                    *inner_size *= size;
                }
                _ => axes.push((size, stride)),
            }
        }
        if axes.is_empty() {
            axes.push((1, 1));
        }
        Self { offset, axes }
    }

    /// An array of shape `from`, seen with the shape `to` that it broadcasts to.
    pub fn broadcast(from: &[usize], to: &[usize]) -> Self {
        let mut strides: Strides = smallvec![0; to.len() - from.len()];
        strides
            .extend(from.iter().zip(dense_strides(from)).map(|(&size, by)| if size == 1 { 0 } else { by }));
        Self::new(0, to, &strides)
    }

    /// Whether the view reads its source in order from the start.
    pub fn is_dense(&self) -> bool {
        self.offset == 0 && matches!(self.axes[..], [(_, 1)])
    }

    /// Where the view starts, if it reads one unbroken stretch of its source.
    pub fn stretch_start(&self) -> Option<usize> {
        matches!(self.axes[..], [(_, 1)]).then_some(self.offset as usize)
    }

    /// The length of the dense run that the view repeats, if that is all it does.
    pub fn period(&self) -> Option<usize> {
        match self.axes[..] {
            [(period, 1), (_, 0)] if self.offset == 0 => Some(period),
            _ => None,
        }
    }

    /// Cuts the view into runs of `len`. Gives the step within a run and where the runs start, if all go evenly forwards.
    pub fn split_runs(&self, len: usize) -> Option<(usize, Self)> {
        if len == 1 {
            return Some((1, self.clone()));
        }
        let (size, stride) = self.axes[0];
        let step = usize::try_from(stride).ok().filter(|_| size % len == 0)?;
        let mut starts = self.clone();
        starts.axes[0] = (size / len, stride * len as isize);
        if size == len && starts.axes.len() > 1 {
            starts.axes.remove(0);
        }
        Some((step, starts))
    }

    /// Fills `out` with the view's elements from number `start` on.
    #[inline(always)]
    pub fn read<T: Copy, U: Copy>(
        &self,
        source: &[T],
        start: usize,
        out: &mut [U],
        convert: impl Fn(T) -> U,
    ) {
        if out.is_empty() {
            return;
        }
        let (run_len, step) = self.axes[0];
        let outer = &self.axes[1..];
        let (mut skip, mut run_index) = (start % run_len, start / run_len);
        let mut position = self.offset;
        let mut counters = SmallVec::<[usize; 4]>::new();
        for &(size, stride) in outer {
            counters.push(run_index % size);
            position += (run_index % size) as isize * stride;
            run_index /= size;
        }
        let (counters, mut rest) = (&mut counters[..], out);
        while !rest.is_empty() {
            let run;
            (run, rest) = rest.split_at_mut((run_len - skip).min(rest.len()));
            let first = position + std::mem::take(&mut skip) as isize * step;
            match step {
                0 => run.fill(convert(source[first as usize])),
                1 => {
                    let values = &source[first as usize..][..run.len()];
                    run.iter_mut().zip(values).for_each(|(out, &value)| *out = convert(value));
                }
                _ => {
                    for (index, out) in run.iter_mut().enumerate() {
                        *out = convert(source[(first + index as isize * step) as usize]);
                    }
                }
            }
            for (counter, &(size, stride)) in counters.iter_mut().zip(outer) {
                *counter += 1;
                position += stride;
                if *counter < size {
                    break;
                }
                *counter = 0;
                position -= size as isize * stride;
            }
        }
    }

    /// Copies the whole view into `out`.
    pub fn copy<T: Pod + Send + Sync>(&self, cpu: &Cpu, source: &[T], out: &mut [T]) {
        match self.axes[..] {
            [(row_len, step @ 2..), (rows @ transpose::BAND.., 1), ..] => {
                Transposition { layout: self, source, rows, row_len, step: step as usize }.run(cpu, out);
            }
            _ => cpu.threads.for_rows(out, 64, 48, |line, out| self.read(source, line * 64, out, |x| x)),
        }
    }

    /// Where in the source the view's element number `index` is.
    pub fn position(&self, mut index: usize) -> usize {
        let mut position = self.offset;
        for &(size, stride) in &self.axes {
            position += (index % size) as isize * stride;
            index /= size;
        }
        position as usize
    }
}
