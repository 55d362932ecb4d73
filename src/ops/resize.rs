//! Resizing and cropping. Coordinates are computed in float32, as TensorFlow does, to pick the same pixels.

use super::Work;
use super::cast::{integers, readable};
use super::gather::take;
use super::prelude::*;
use crate::kernels::sample::{Grid, Tap};
use crate::tensor::Buffer;

pub type GridMaker = dyn Fn(&[&Buffer], usize) -> Grid + Send + Sync;

/// How to resample a node's first input, which is `[batch, height, width, channels]` of a [`readable`] dtype.
pub struct Sampling {
    /// The grid of an output image, given the node's other inputs.
    pub grid: Box<GridMaker>,
    pub interpolate: bool,
    pub outside: f32,
}

#[derive(Clone, Copy)]
pub struct Resize {
    pub interpolate: bool,
    pub align_corners: bool,
    pub half_pixel_centers: bool,
}

impl Resize {
    /// How far apart two outputs are in the input.
    pub fn scale(self, input: usize, output: usize) -> f32 {
        let ends = usize::from(self.align_corners && output > 1);
        (input - ends) as f32 / (output - ends) as f32
    }

    fn tap(self, input: usize, output: usize, index: usize) -> Tap {
        let shift = if self.half_pixel_centers { 0.5 } else { 0.0 };
        let at = (index as f32 + shift) * self.scale(input, output);
        match (self.interpolate, self.align_corners) {
            (true, _) => tap(at - shift, input),
            (false, true) => tap(at.round(), input),
            (false, false) => tap(at.floor(), input),
        }
    }

    fn taps(self, input: usize, output: usize) -> impl Iterator<Item = Tap> + Clone {
        (0..output).map(move |index| self.tap(input, output, index))
    }

    /// Bilinear results are floats; nearest ones keep their dtype.
    pub fn apply(self, cx: &dyn Context, x: &Tensor, size: [usize; 2]) -> Result<Tensor> {
        let [batch, height, width, channels] = image_dims(x)?;
        if size == [height, width] {
            return if self.interpolate { float(cx, x) } else { Ok(x.clone()) };
        }
        if !self.interpolate && x.dtype() != DType::F32 {
            let pixels = cx.build(&size, DType::I32, |out| {
                let columns = self.taps(width, size[1]).map(|tap| tap.between[0]);
                let rows = self.taps(height, size[0]).map(|tap| tap.between[0]);
                let pixels = rows.flat_map(|y| columns.clone().map(move |x| (y * width + x) as i32));
                out.iter_mut().zip(pixels).for_each(|(out, pixel)| *out = pixel);
                Ok(())
            })?;
            return take(cx, &x.reshape(&[batch, height * width, channels])?, &pixels, 1, 0);
        }
        sample(cx, x, size, self.interpolate, move |axis, index| {
            self.tap([height, width][axis], size[axis], index)
        })
    }

    pub fn gradient(self, cx: &dyn Context, x: &Tensor, dy: &Tensor) -> Result<Tensor> {
        let [batch, height, width, channels] = image_dims(x)?;
        let [dy_batch, rows, columns, dy_channels] = dy.dims("the gradient")?;
        let shapes = (x.shape(), dy.shape());
        ensure!(
            (batch, channels) == (dy_batch, dy_channels),
            Shape,
            "the shapes {shapes:?} are not a resize"
        );
        cx.defer(&[&float(cx, dy)?], x.shape(), DType::F32, move |cpu, inputs, out| {
            let (image_len, dy_len) = (height * width * channels, rows * columns * channels);
            let shares = |Tap { between, weight }| {
                between.into_iter().zip([1.0 - weight, weight]).take(if self.interpolate { 2 } else { 1 })
            };
            cpu.threads.for_rows(out.of_mut::<f32>(), image_len, 4 * dy_len, |first, out| {
                out.fill(0.0);
                for (image, out) in (first..).zip(out.chunks_exact_mut(image_len)) {
                    let taps =
                        self.taps(height, rows).flat_map(|y| self.taps(width, columns).map(move |x| (y, x)));
                    for ((row, column), dy) in
                        taps.zip(inputs[0].of::<f32>()[image * dy_len..].chunks(channels))
                    {
                        for (y, y_share) in shares(row) {
                            for (x, x_share) in shares(column) {
                                let pixel = out[(y * width + x) * channels..].iter_mut();
                                pixel.zip(dy).for_each(|(out, dy)| *out += dy * y_share * x_share);
                            }
                        }
                    }
                }
            });
        })
    }
}

/// Resamples images to `size`. `locate` gives the tap of a row (axis 0) or a column (axis 1) of the result.
pub fn sample(
    cx: &dyn Context,
    x: &Tensor,
    size: [usize; 2],
    interpolate: bool,
    locate: impl Fn(usize, usize) -> Tap + Send + Sync + 'static,
) -> Result<Tensor> {
    let [batch, .., channels] = image_dims(x)?;
    let grid = Box::new(move |_: &[&Buffer], image| {
        let [rows, columns] = [0, 1].map(|axis| (0..size[axis]).map(|at| Some(locate(axis, at))).collect());
        Grid { image, rows, columns }
    });
    let work = Work::Sample(Sampling { grid, interpolate, outside: 0.0 });
    cx.node(&[&readable(cx, x)?], &sampled_shape(batch, size, channels)?, DType::F32, work)
}

/// The two pixels around a coordinate, which is held to the image.
pub fn tap(at: f32, len: usize) -> Tap {
    Tap { between: [at.floor(), at.ceil()].map(|end| (end as usize).min(len - 1)), weight: at - at.floor() }
}

pub fn image_dims(x: &Tensor) -> Result<[usize; 4]> {
    let dims @ [_, height, width, _] = x.dims("the images")?;
    ensure!(height > 0 && width > 0, Shape, "images of shape {dims:?} have no pixels");
    Ok(dims)
}

fn sampled_shape(batch: usize, size @ [height, width]: [usize; 2], channels: usize) -> Result<[usize; 4]> {
    /// A grid takes 32 bytes a row and a column, outside the pool and its limit.
    const MAX_SIDE: usize = 1 << 22;
    ensure!(
        height.max(width) <= MAX_SIDE,
        OutOfMemory,
        "a side of {size:?} is above the limit of {MAX_SIDE}"
    );
    Ok([batch, height, width, channels])
}

/// Resamples box `i` (top, left, bottom, right, from 0 to 1) of image `images[i]`.
pub fn crop_and_resize(
    cx: &dyn Context,
    [x, boxes, images]: [&Tensor; 3],
    size: [usize; 2],
    interpolate: bool,
    outside: f64,
) -> Result<Tensor> {
    let [batch, height, width, channels] = image_dims(x)?;
    let [count] = images.dims("the box indices")?;
    ensure!(boxes.shape() == [count, 4], Shape, "the boxes have shape {:?}, not [{count}, 4]", boxes.shape());
    let images = integers(cx, images, "the box indices")?;
    if let Some(image) = cx.read(&images)?.of::<i32>().iter().find(|&&image| image as usize >= batch) {
        bail!(OutOfRange, "box index {image} is outside a batch of {batch}");
    }
    let taps = move |from: f32, to: f32, input: usize, output: usize| {
        let last = (input - 1) as f32;
        let tap_at = |index: usize| {
            let at = match output {
                1 => 0.5 * (from + to) * last,
                _ => from * last + index as f32 * ((to - from) * last / (output - 1) as f32),
            };
            (0.0..=last).contains(&at).then(|| tap(if interpolate { at } else { at.round() }, input))
        };
        (0..output).map(tap_at).collect()
    };
    let grid = Box::new(move |inputs: &[&Buffer], index: usize| {
        let [top, left, bottom, right] = inputs[0].of::<[f32; 4]>()[index];
        let image = inputs[1].of::<i32>()[index] as usize;
        Grid { image, rows: taps(top, bottom, height, size[0]), columns: taps(left, right, width, size[1]) }
    });
    let work = Work::Sample(Sampling { grid, interpolate, outside: outside as f32 });
    cx.node(
        &[&readable(cx, x)?, &float(cx, boxes)?, &images],
        &sampled_shape(count, size, channels)?,
        DType::F32,
        work,
    )
}
