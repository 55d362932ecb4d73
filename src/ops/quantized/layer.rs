//! Products and convolutions of bytes less their zero points, with exact int32 sums.

use std::sync::Arc;

use super::convert::zero_points;
use crate::kernels::epilogue::{Epilogue, OVERHANG};
use crate::kernels::integer::{ByteRows, Depthwise, Ending, Patching, Product, Quads, Target};
use crate::kernels::layout::Layout;
use crate::kernels::panels::{Matrices, Order};
use crate::kernels::program::Step;
use crate::kernels::quantize::Quantizer;
use crate::kernels::window::{Axis, Window};
use crate::ops::matmul::ProductShape;
use crate::ops::op::{Output, Producer};
use crate::ops::prelude::*;
use crate::ops::window::{Sliding, output_shape};
use crate::tensor::{Buffer, Undo};

/// One side of a layer. On the left there is one zero point, and on the right there may be one for each channel.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub values: &'a Tensor,
    pub zero: &'a Tensor,
}

impl Side<'_> {
    fn check(&self, channels: usize) -> Result<()> {
        let Self { values, zero } = self;
        let dtype = values.dtype();
        ensure!(
            matches!(dtype, DType::U8 | DType::I8),
            DType,
            "the values must be int8 or uint8, not {dtype}"
        );
        ensure!(zero.dtype() == dtype, DType, "{dtype} values cannot have a {} zero point", zero.dtype());
        let count = zero.len();
        ensure!(
            count == 1 || count == channels,
            Shape,
            "{count} zero points do not suit {channels} channels"
        );
        Ok(())
    }
}

/// How to read the right side of a product.
#[derive(Clone, Copy, PartialEq)]
pub enum Stack {
    Upright,
    Transposed,
    /// Only the matrix with this number, of those along the first of three axes.
    Only(usize),
}

/// Like [`matmul`](crate::ops::matmul::matmul). The bias is int32, with a value for each column.
pub fn product(cx: &dyn Context, [a, b]: [Side; 2], stack: Stack, bias: Option<&Tensor>) -> Result<Tensor> {
    let (mut right, mut count) = (b.values.shape(), None);
    if let Stack::Only(number) = stack {
        let [all, ..] = b.values.dims::<3>("the weights")?;
        ensure!(number < all, Shape, "weights of shape {right:?} have no matrix {number}");
        (right, count) = (&right[1..], Some(all));
    }
    let ProductShape { sides, batch, rows, depth, columns, shape } =
        ProductShape::of(a.values.shape(), right, false, stack == Stack::Transposed)?;
    let (all_rows, rights) = (rows * sides[0].iter().product::<usize>(), sides[1].iter().product());
    let batches = match stack {
        Stack::Only(number) => Some([0, number].map(|matrix| Layout::new(matrix as isize, &[], &[]))),
        _ => (rights > 1).then(|| sides.each_ref().map(|side| Layout::broadcast(side, &batch))),
    };
    let order = if stack == Stack::Transposed { Order::Transposed } else { Order::RowMajor };
    let layer = IntegerLayer {
        window: Window { batch: all_rows, axes: [Axis::UNIT; 3] },
        channels: depth,
        method: Method::Product {
            quads: Quads::new(&cx.device().cpu, depth, columns),
            groups: 1,
            rows_per_batch: if rights > 1 { rows } else { all_rows },
            batches,
        },
    };
    layer.submit(cx, [a, b], Matrices { depth, columns, count: count.unwrap_or(rights), order }, bias, &shape)
}

/// Like [`grouped_conv`](crate::ops::grouped_conv::grouped_conv). Padding has the value of the zero point.
pub fn conv(
    cx: &dyn Context,
    [x, filter]: [Side; 2],
    sliding: &Sliding,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let (image, weights) = (x.values.shape(), filter.values.shape());
    let (sizes, channels, used, outputs, groups) = match (image, weights) {
        (&[.., channels], &[ref sizes @ .., used, outputs]) if channels == used => {
            (sizes, channels, used, outputs, 1)
        }
        (&[.., channels], &[ref sizes @ .., used @ 1..=usize::MAX, outputs])
            if channels > used && channels % used == 0 && outputs % (channels / used) == 0 =>
        {
            (sizes, channels, used, outputs, channels / used)
        }
        _ => bail!(Shape, "a filter of shape {weights:?} does not suit an input of shape {image:?}"),
    };
    let window = sliding.over(image, sizes)?;
    let (depth, columns) = (window.tap_count() * used, outputs / groups);
    let is_depthwise = groups > 1 && (used, columns) == (1, 1);
    let method = if let Some(patching) = Patching::new(&window).filter(|_| is_depthwise) {
        Method::Depthwise(patching)
    } else {
        let (quads, rows_per_batch) =
            (Quads::new(&cx.device().cpu, depth, columns), window.batch * window.output_pixels());
        Method::Product { quads, groups, rows_per_batch, batches: None }
    };
    let matrices = Matrices { depth, columns, count: groups, order: Order::Interleaved };
    let shape = output_shape(&window, image.len(), outputs);
    IntegerLayer { window, channels, method }.submit(cx, [x, filter], matrices, bias, &shape)
}

/// Its inputs are the left side, the weights, the zero points of both, and maybe a bias.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IntegerLayer {
    window: Window,
    channels: usize,
    method: Method,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Method {
    Product { quads: Quads, groups: usize, rows_per_batch: usize, batches: Option<[Layout; 2]> },
    Depthwise(Patching),
}

impl IntegerLayer {
    fn submit(
        self,
        cx: &dyn Context,
        [left, right]: [Side; 2],
        matrices: Matrices,
        bias: Option<&Tensor>,
        shape: &[usize],
    ) -> Result<Tensor> {
        let channels = shape[shape.len() - 1];
        left.check(1).and(right.check(channels))?;
        if let Some(bias) = bias {
            ensure!(bias.dtype() == DType::I32, DType, "the bias must be int32, not {}", bias.dtype());
            ensure!(
                bias.len() == channels,
                Shape,
                "a bias of shape {:?} does not suit {channels} channels",
                bias.shape()
            );
        }
        let weights = match self.method {
            Method::Product { quads, .. } => {
                let packed_shape = [matrices.count, quads.panel_count(), quads.panel_len()];
                cx.derive(PackQuads { quads, matrices }, right.values, &packed_shape, DType::I32)?
            }
            Method::Depthwise(_) => right.values.clone(),
        };
        let inputs: Vec<_> = [left.values, &weights, left.zero, right.zero].into_iter().chain(bias).collect();
        cx.apply(self, &inputs, shape, DType::I32)
    }

    fn output_channels(&self) -> usize {
        match self.method {
            Method::Product { quads, groups, .. } => groups * quads.columns,
            Method::Depthwise(_) => self.channels,
        }
    }

    fn fill(&self, Work { cpu, inputs, out, .. }: Work, target: Target) {
        let Self { window, channels, .. } = *self;
        let (values, is_signed) = (inputs[0].of(), inputs[0].dtype == DType::I8);
        let rows = ByteRows { values, is_signed, zero: zero_points(inputs[2]).sum(), window, channels };
        let ending = &Ending::new(target, inputs.get(4).map(Input::of));
        match self.method {
            Method::Product { quads, groups, rows_per_batch, ref batches } => {
                let (packed, batches) = (inputs[1].of(), batches.as_ref());
                let right_zeros = &signed_zeros(inputs[3], self.output_channels());
                Product { rows, quads, packed, right_zeros, groups, rows_per_batch, batches, ending }
                    .run(cpu, out.bytes);
            }
            Method::Depthwise(patching) => {
                let weights = &centred(inputs[1], inputs[3], channels);
                Depthwise { image: rows, patching, weights, ending }.run(cpu, out.bytes);
            }
        }
    }
}

impl Op for IntegerLayer {
    fn run(&self, work: Work) -> Result<()> {
        self.fill(work, Target::Integers);
        Ok(())
    }
}

/// A layer whose sums are converted to floats.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FloatLayer(pub IntegerLayer);

impl Producer for FloatLayer {
    fn produce(&self, work: Work, steps: &[Step]) -> Result<()> {
        let epilogue = Epilogue::new(steps, self.0.output_channels());
        self.0.fill(work, Target::Floats(&epilogue));
        Ok(())
    }
}

impl FloatLayer {
    /// Quantises the results of the steps.
    pub fn produce_bytes(&self, work: Work, steps: &[Step], quantizer: Quantizer) -> Result<()> {
        let epilogue = Epilogue::new(steps, self.0.output_channels());
        if epilogue.rest.is_empty() {
            self.0.fill(work, Target::Bytes(&epilogue, quantizer));
            return Ok(());
        }
        let mut floats = work.pool.allocate(DType::F32, work.out.bytes.len())?;
        self.0
            .fill(Work { out: Output::new(work.out.shape, &mut floats), ..work }, Target::Floats(&epilogue));
        quantizer.run(work.cpu, floats.of(), work.out.bytes);
        Ok(())
    }
}

/// What makes bytes signed by an exclusive or.
fn sign_flip(dtype: DType) -> u8 {
    if dtype == DType::U8 { 0x80 } else { 0 }
}

/// The zero points of weights that have been made signed, as [`Product::right_zeros`] wants them.
fn signed_zeros(zeros: Input, channels: usize) -> Vec<i32> {
    let (bytes, flip) = (zeros.of::<u8>(), sign_flip(zeros.dtype));
    if bytes.iter().fold(0, |any, byte| any | (byte ^ flip)) == 0 {
        return Vec::new();
    }
    let mut signed: Vec<_> = bytes.iter().map(|byte| i32::from((byte ^ flip) as i8)).collect();
    signed.resize(channels + OVERHANG, signed[0]);
    signed
}

/// Weights less the zero points of their channels.
fn centred(weights: Input, zeros: Input, channels: usize) -> Vec<i16> {
    let flip = sign_flip(weights.dtype);
    let mut centred: Vec<_> = weights.of::<u8>().iter().map(|byte| i16::from((byte ^ flip) as i8)).collect();
    let zeros = signed_zeros(zeros, channels);
    for tap in centred.chunks_exact_mut(channels) {
        tap.iter_mut().zip(&zeros).for_each(|(weight, &zero)| *weight -= zero as i16);
    }
    centred
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct PackQuads {
    quads: Quads,
    matrices: Matrices,
}

impl Op for PackQuads {
    fn run(&self, Work { cpu, inputs, out, .. }: Work) -> Result<()> {
        self.quads.pack(cpu, inputs[0].of(), &self.matrices, sign_flip(inputs[0].dtype), out.of());
        Ok(())
    }

    fn reversal(self: Arc<Self>) -> Option<Arc<dyn Undo>> {
        Some(self)
    }
}

impl Undo for PackQuads {
    fn undo(&self, form: &Buffer, source: &mut Buffer) {
        self.quads.unpack(form.of(), &self.matrices, sign_flip(source.dtype()), source.of_mut());
    }
}
