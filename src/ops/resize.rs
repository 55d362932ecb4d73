//! Resizing and cropping. Coordinates are computed in float32, as TensorFlow does, to pick the same pixels.

use super::cast::{integers, readable};
use super::gather::take;
use super::op::Producer;
use super::prelude::*;
use crate::kernels::program::Step;
use crate::kernels::sample::{Area, Grid, Sampler, Stage, Tap};

/// Resamples its first input, which is `[batch, height, width, channels]` of a [`readable`] dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sampling {
    places: Places,
    interpolate: bool,
    outside: Real,
    /// The height and width of the input.
    pub from: [usize; 2],
}

/// Where the output's rows and columns lie in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Places {
    Scaled(Resize),
    /// The second input has the coordinate of each row, and then of each column.
    Listed,
    /// The second input has a box for each output image, and the third the image that it is in.
    Boxes,
}

impl Producer for Sampling {
    fn produce(&self, work: Work, steps: &[Step]) -> Result<()> {
        self.run_staged(work, self.from.map(|len| 0..len), &[], steps);
        Ok(())
    }
}

impl Sampling {
    /// Resamples what the `stages` make of the first input, which covers `area` of that.
    pub fn run_staged(
        &self,
        Work { cpu, inputs, out, .. }: Work,
        area: Area,
        stages: &[Stage],
        steps: &[Step],
    ) {
        let (size, channels) = ([out.shape[1], out.shape[2]], out.shape[3]);
        let (interpolate, outside) = (self.interpolate, self.outside.single());
        let sampler =
            Sampler { source: inputs[0].as_floats(), area, channels, stages, interpolate, outside, steps };
        sampler.run(cpu, size, &|index| self.grid(inputs, size, index), out.of());
    }

    fn grid(&self, inputs: &[Input], size: [usize; 2], index: usize) -> Grid {
        let taps = |axis: usize| -> Vec<_> {
            let (input, output) = (self.from[axis], size[axis]);
            match self.places {
                Places::Scaled(resize) => resize.taps(input, output).map(Some).collect(),
                Places::Listed => {
                    let places = &inputs[1].of::<f32>()[axis * size[0]..][..output];
                    places.iter().map(|&at| Some(tap(at, input))).collect()
                }
                Places::Boxes => {
                    let corners = inputs[1].of::<[f32; 4]>()[index];
                    (0..output)
                        .map(|at| self.box_tap([corners[axis], corners[axis + 2]], input, output, at))
                        .collect()
                }
            }
        };
        let image = if self.places == Places::Boxes { inputs[2].of::<i32>()[index] as usize } else { index };
        Grid { image, rows: taps(0), columns: taps(1) }
    }

    fn box_tap(&self, [from, to]: [f32; 2], input: usize, output: usize, index: usize) -> Option<Tap> {
        let last = (input - 1) as f32;
        let at = match output {
            1 => 0.5 * (from + to) * last,
            _ => from * last + index as f32 * ((to - from) * last / (output - 1) as f32),
        };
        (0.0..=last).contains(&at).then(|| tap(if self.interpolate { at } else { at.round() }, input))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

    fn taps(self, input: usize, output: usize) -> impl Iterator<Item = Tap> + Clone {
        let (shift, scale) = (if self.half_pixel_centers { 0.5 } else { 0.0 }, self.scale(input, output));
        (0..output).map(move |index| {
            let at = (index as f32 + shift) * scale;
            match (self.interpolate, self.align_corners) {
                (true, _) => tap(at - shift, input),
                (false, true) => tap(at.round(), input),
                (false, false) => tap(at.floor(), input),
            }
        })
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
        let (places, interpolate) = (Places::Scaled(self), self.interpolate);
        let sampling = Sampling { places, interpolate, outside: Real::new(0), from: [height, width] };
        cx.apply(sampling, &[&readable(cx, x)?], &sampled_shape(batch, size, channels)?, DType::F32)
    }

    pub fn gradient(self, cx: &dyn Context, x: &Tensor, dy: &Tensor) -> Result<Tensor> {
        let [batch, .., channels] = image_dims(x)?;
        let [dy_batch, .., dy_channels]: [usize; 4] = dy.dims("the gradient")?;
        let shapes = (x.shape(), dy.shape());
        ensure!(
            (batch, channels) == (dy_batch, dy_channels),
            Shape,
            "the shapes {shapes:?} are not a resize"
        );
        cx.apply(ResizeGradient(self), &[&float(cx, dy)?], x.shape(), DType::F32)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ResizeGradient(Resize);

impl Op for ResizeGradient {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        let (resize, rows, columns) = (self.0, inputs[0].shape[1], inputs[0].shape[2]);
        let (height, width, channels) = (out.shape[1], out.shape[2], out.shape[3]);
        let (image_len, dy_len) = (height * width * channels, rows * columns * channels);
        let shares = |Tap { between, weight }| {
            between.into_iter().zip([1.0 - weight, weight]).take(if resize.interpolate { 2 } else { 1 })
        };
        cpu.threads.for_rows(out.of::<f32>(), image_len, 4 * dy_len, |first, out| {
            out.fill(0.0);
            for (image, out) in (first..).zip(out.chunks_exact_mut(image_len)) {
                let taps =
                    resize.taps(height, rows).flat_map(|y| resize.taps(width, columns).map(move |x| (y, x)));
                for ((row, column), dy) in taps.zip(inputs[0].of::<f32>()[image * dy_len..].chunks(channels))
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
        Ok(())
    }
}

/// Resamples images to `size`. `locate` gives the coordinate of a row (axis 0) or a column (axis 1) of the result.
pub fn sample(
    cx: &dyn Context,
    x: &Tensor,
    size: [usize; 2],
    interpolate: bool,
    locate: impl Fn(usize, usize) -> f32,
) -> Result<Tensor> {
    let [batch, height, width, channels] = image_dims(x)?;
    let shape = sampled_shape(batch, size, channels)?;
    let along = |axis: usize| (0..size[axis]).map(move |index| (axis, index));
    let places: Vec<_> = along(0).chain(along(1)).map(|(axis, index)| locate(axis, index)).collect();
    let places = cx.constant(&[places.len()], DType::F32, &places)?;
    let sampling =
        Sampling { places: Places::Listed, interpolate, outside: Real::new(0), from: [height, width] };
    cx.apply(sampling, &[&readable(cx, x)?, &places], &shape, DType::F32)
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
    let sampling =
        Sampling { places: Places::Boxes, interpolate, outside: Real::new(outside), from: [height, width] };
    let inputs = [&readable(cx, x)?, &float(cx, boxes)?, &images];
    cx.apply(sampling, &inputs, &sampled_shape(count, size, channels)?, DType::F32)
}
