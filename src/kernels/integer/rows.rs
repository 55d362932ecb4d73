//! The left side of an integer product: for each output pixel, the bytes under its window.

use fearless_simd::{Level, dispatch};
use smallvec::SmallVec;

use crate::kernels::window::{Pixel, Window};

/// A run up to this long is moved as one vector, which may write past its end.
pub const OVERRUN: usize = 32;

/// A plain matrix is a batch of one-pixel images.
#[derive(Clone, Copy)]
pub struct ByteRows<'a> {
    pub values: &'a [u8],
    pub is_signed: bool,
    /// What stands for zero, and so for padding.
    pub zero: i32,
    pub window: Window,
    pub channels: usize,
}

impl ByteRows<'_> {
    /// Writes `used` channels from `first_channel` on, for the pixels from number `first` on, `stride` apart.
    /// `out` has [`OVERRUN`] bytes after its last row.
    pub fn gather(&self, first: usize, [first_channel, used]: [usize; 2], stride: usize, out: &mut [u8]) {
        let Self { values, window, channels, .. } = *self;
        let ([depth, height, width], rows) = (window.axes, (out.len() - OVERRUN) / stride);
        let is_unbroken = width.dilation == 1 && used == channels;
        let (runs, len) = if is_unbroken { (1, width.size * used) } else { (width.size, used) };
        // From the corner of a window that touches no padding.
        let mut offsets = SmallVec::<[usize; 16]>::new();
        let mut row = 0;
        while row < rows {
            let pixel @ (image, [z, y, x]) = window.pixels_from(first + row).next().expect("endless");
            let (count, out) = (window.inner_stretch(pixel).min(rows - row), &mut out[row * stride..]);
            row += count.max(1);
            if count == 0 {
                self.gather_at_edge(pixel, [first_channel, used], out);
                continue;
            }
            let corner = window.input_pixel(image, [depth.at(z, 0), height.at(y, 0), width.at(x, 0)]);
            if offsets.is_empty() {
                window.for_taps(pixel, |tap, at| {
                    offsets.extend((tap % width.size < runs).then(|| (at - corner) * channels))
                });
            }
            let (values, offsets) = (&values[corner * channels + first_channel..], &offsets[..]);
            for number in 0..count {
                let (from, to) = (number * width.stride * channels, number * stride);
                for (run, &offset) in offsets.iter().enumerate() {
                    copy_run(&values[from + offset..], len, &mut out[to + run * len..]);
                }
            }
        }
    }

    #[inline(never)]
    fn gather_at_edge(&self, pixel: Pixel, [first_channel, used]: [usize; 2], out: &mut [u8]) {
        out[..self.window.tap_count() * used].fill(self.zero as u8);
        self.window.for_taps(pixel, |tap, at| {
            out[tap * used..][..used]
                .copy_from_slice(&self.values[at * self.channels + first_channel..][..used]);
        });
    }
}

#[inline(always)]
fn copy_run(from: &[u8], len: usize, to: &mut [u8]) {
    match from.first_chunk::<OVERRUN>().zip(to.first_chunk_mut()) {
        Some((from, to)) if len <= OVERRUN => *to = *from,
        _ => to[..len].copy_from_slice(&from[..len]),
    }
}

/// Makes signed bytes unsigned and 128 higher, or the other way round.
pub fn flip_signs(level: Level, from: Option<&[u8]>, out: &mut [u8]) {
    dispatch!(level, _simd => match from {
        Some(from) => out.iter_mut().zip(from).for_each(|(out, byte)| *out = byte ^ 0x80),
        None => out.iter_mut().for_each(|byte| *byte ^= 0x80),
    });
}

/// For each row, the sum of its first `depth` bytes less their `zero`.
pub fn centred_sums(
    level: Level,
    rows: &[u8],
    [depth, stride]: [usize; 2],
    is_signed: bool,
    zero: i32,
) -> Vec<i32> {
    let (flip, raised_zero) = if is_signed { (0x80, zero + 128) } else { (0, zero) };
    let mut sums = vec![raised_zero.wrapping_mul(depth as i32).wrapping_neg(); rows.len() / stride];
    dispatch!(level, _simd => for (sum, row) in sums.iter_mut().zip(rows.chunks_exact(stride)) {
        *sum = row[..depth].iter().fold(*sum, |sum, byte| sum.wrapping_add(i32::from(byte ^ flip)));
    });
    sums
}
