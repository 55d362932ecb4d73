//! Products of floats on a matrix unit that multiplies only bfloat16, at the precision of floats.
//!
//! A float has 24 significant bits and a bfloat16 has 8, so each float is the exact sum of three of them. Of the
//! nine products of two floats' parts, the three smallest come to two roundings at worst, and are left out.
//! The unit does the other six in half the time that vectors take for one, and rounds its sums less often.
//!
//! It takes subnormal parts for zero, so values below about 1e-33 lose digits.

#[cfg(target_arch = "x86_64")]
mod parts;
#[cfg(target_arch = "x86_64")]
mod product;

use ndarray::ArrayViewMut2;

use super::gemm::{Panels, Product};
use super::{Cpu, MAX_RUNNING_DEPTH};

/// A share's sums take 512 KB, and the parts of its rows 768 KB, of the 2 MB of L2 cache that these CPUs have.
const MAX_SHARE_ROWS: usize = 256;
const MAX_SHARE_COLUMNS: usize = 512;
/// More threads have smaller shares, which gain less. The choice of unit may not depend on their real number.
const USUAL_THREADS: usize = 4;

/// Measured times, in multiply-adds on vectors.
const MULTIPLYING: f64 = 0.5;
const SPLITTING_A_WEIGHT: f64 = 10.0;
const SPLITTING_AN_INPUT: f64 = 27.0;
const WRITING_A_SUM: f64 = 20.0;

/// What multiplies. The two round differently, so the choice follows from the sizes of a whole op, however it is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Vector,
    Matrix,
}

impl Unit {
    pub fn for_product(cpu: &Cpu, rows: usize, panels: Panels) -> Self {
        if Self::best_time(cpu, rows, panels) < 1.0 { Self::Matrix } else { Self::Vector }
    }

    /// The quicker unit's time, as a share of the vectors'.
    pub fn best_time(cpu: &Cpu, rows: usize, panels: Panels) -> f64 {
        let is_possible = cpu.dots.traits().has_matrix_unit
            && rows > 0
            && panels.columns > 0
            && panels.vectors == 2
            && (1..=MAX_RUNNING_DEPTH).contains(&panels.depth);
        if is_possible { time_beside_vectors(rows, panels).min(1.0) } else { 1.0 }
    }

    /// Each run of the rows is a multiple of `channels` long.
    pub fn run(self, product: &Product, cpu: &Cpu, channels: usize, out: &mut [f32]) {
        if self == Self::Vector {
            return product.run_without_zeros(cpu, channels, out);
        }
        let shape = (out.len() / product.panels.columns, product.panels.columns);
        self.run_rows(product, cpu, 0, ArrayViewMut2::from_shape(shape, out).expect("whole rows"));
    }

    /// Fills the rows from `top` on.
    pub fn run_rows(self, product: &Product, cpu: &Cpu, top: usize, out: ArrayViewMut2<f32>) {
        match (self, cpu.dots) {
            #[cfg(target_arch = "x86_64")]
            (Self::Matrix, super::integer::Dots::Amx(amx)) => product::run(amx, product, cpu, top, out),
            _ => product.run_part(cpu.level, top, 0, out),
        }
    }
}

/// The matrix unit's time, as a share of the vectors'.
fn time_beside_vectors(rows: usize, Panels { depth, columns, .. }: Panels) -> f64 {
    let cut = Cut::best(rows, columns, MAX_SHARE_COLUMNS, USUAL_THREADS);
    let for_each_sum = cut.time * USUAL_THREADS as f64 / rows as f64 / columns as f64;
    (for_each_sum * depth.next_multiple_of(32) as f64 + WRITING_A_SUM) / depth as f64
}

/// Into how many bands of rows and strips of columns a product is cut. Each band splits all the weights again, and
/// each strip all the rows, so the shares are few and about square.
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
struct Cut {
    bands: usize,
    strips: usize,
    /// Of the busiest thread, for each step in depth.
    time: f64,
}

impl Cut {
    fn best(rows: usize, columns: usize, most_columns: usize, threads: usize) -> Self {
        let cut = |bands: usize, strips: usize| {
            let height = rows.div_ceil(bands).next_multiple_of(16) as f64;
            let width = columns.div_ceil(strips).next_multiple_of(32) as f64;
            let share =
                height * width * MULTIPLYING + width * SPLITTING_A_WEIGHT + height * SPLITTING_AN_INPUT;
            Self { bands, strips, time: share * (bands * strips).div_ceil(threads) as f64 }
        };
        let (bands, strips) = (rows.div_ceil(MAX_SHARE_ROWS), columns.div_ceil(most_columns));
        let cuts = (bands..bands + threads).flat_map(|bands| {
            [strips.max(threads / bands), strips.next_multiple_of(threads)].map(|strips| cut(bands, strips))
        });
        cuts.min_by(|a, b| a.time.total_cmp(&b.time)).expect("at least one thread")
    }
}
