//! Decoding and encoding images, at the call or on a background thread.

use std::borrow::Cow;

use napi::bindgen_prelude::TypedArray;
use napi_derive::napi;

use super::jobs::Job;
use super::{Session, arrays, entry};
use crate::engine::Engine;
use crate::error::{Code, Result, bail};
use crate::image::{self, DecodeMode, DensityUnit, Extras, Format, JpegEncoding, JpegOptions, memory};
use crate::ops::Context;
use crate::parallel::cores;
use crate::tensor::{Buffer, Charge, DType, Tensor, Value, element_count};

#[napi(object, object_to_js = false)]
pub struct DecodeRequest {
    pub entry: String,
    pub channels: u32,
    pub auto_orient: bool,
    pub max_pixels: f64,
    pub ratio: u32,
    pub fancy_upscaling: bool,
    pub recover_truncated: bool,
    pub acceptable_fraction: f64,
    pub min_side: Option<u32>,
    pub frames: Option<u32>,
    /// As 0xRRGGBB.
    pub background: Option<u32>,
}

impl DecodeRequest {
    fn options(&self, engine: &Engine) -> Result<image::Options> {
        let mode = match self.entry.as_str() {
            "image" => DecodeMode::Image,
            "firstFrame" => DecodeMode::FirstFrame,
            "still" => DecodeMode::Still,
            "gif" => DecodeMode::Gif,
            "bmp" => DecodeMode::Bmp,
            other => bail!(InvalidArgument, "there is no image decoder named '{other}'"),
        };
        let Self { auto_orient, fancy_upscaling, recover_truncated, acceptable_fraction, .. } = *self;
        let jpeg = JpegOptions {
            ratio: self.ratio as usize,
            fancy_upscaling,
            recover_truncated,
            acceptable_fraction,
        };
        let extras = Extras {
            min_side: self.min_side.map(|side| side as usize),
            frames: self.frames.map(|frames| frames.max(1) as usize),
            background: self.background.map(|colour| [16, 8, 0].map(|shift| (colour >> shift) as u8)),
            ..Extras::default()
        };
        Ok(image::Options {
            mode,
            channels: self.channels as usize,
            auto_orient,
            max_pixels: self.max_pixels as u64,
            jpeg,
            extras,
            threads: engine.device().cpu.threads.clone(),
        })
    }
}

#[napi(object, object_to_js = false)]
pub struct JpegRequest {
    pub quality: u8,
    pub progressive: bool,
    pub optimize_size: bool,
    pub chroma_downsampling: bool,
    pub per_centimetre: bool,
    pub x_density: u16,
    pub y_density: u16,
    pub xmp: String,
}

#[napi(object, object_from_js = false)]
pub struct DecodedImage {
    pub handle: f64,
    pub shape: Vec<u32>,
}

#[napi]
pub fn image_format(bytes: TypedArray) -> napi::Result<String, Code> {
    entry(|| Ok(Format::of(&bytes.arraybuffer)?.to_string()))
}

#[napi(object, object_from_js = false)]
pub struct ImageInfo {
    pub format: String,
    pub width: f64,
    pub height: f64,
    pub channels: f64,
    pub frames: f64,
    pub orientation: f64,
}

#[napi]
pub fn probe_image(bytes: TypedArray) -> napi::Result<ImageInfo, Code> {
    entry(|| {
        let found = image::describe(&bytes.arraybuffer)?;
        Ok(ImageInfo {
            format: found.format.to_string().to_lowercase(),
            width: found.width as f64,
            height: found.height as f64,
            channels: found.channels as f64,
            frames: found.frames as f64,
            orientation: found.orientation as f64,
        })
    })
}

#[napi]
impl Session {
    #[napi]
    pub fn decode_image(
        &mut self,
        request: DecodeRequest,
        bytes: TypedArray,
    ) -> napi::Result<DecodedImage, Code> {
        entry(|| {
            let pixels = decode(&bytes.arraybuffer, &request.options(&self.engine)?, |len| {
                self.engine.allocate(DType::U8, len)
            })?;
            self.adopt(pixels)
        })
    }

    /// The job has its own copy of `bytes`. That counts against the memory limit while it waits, as any number may.
    #[napi]
    pub fn begin_decode(&self, request: DecodeRequest, bytes: TypedArray) -> napi::Result<Job, Code> {
        entry(|| {
            let mut charge = Charge::default();
            self.engine.charge(&mut charge, bytes.arraybuffer.len())?;
            let (options, file) = (request.options(&self.engine)?, memory::copy(&bytes.arraybuffer)?);
            let engine = self.engine.guest(None);
            Ok(Job::abortable(options.extras.abort.clone(), move || {
                drop(charge);
                decode(&file, &options, |len| engine.allocate(DType::U8, len))
            }))
        })
    }

    #[napi]
    pub fn finish_decode(&mut self, job: &Job) -> napi::Result<DecodedImage, Code> {
        entry(|| self.adopt(job.take()?))
    }

    #[napi]
    pub fn begin_jpeg(&self, handle: f64, shape: Vec<u32>, request: JpegRequest) -> napi::Result<Job, Code> {
        let JpegRequest { quality, progressive, optimize_size, chroma_downsampling, xmp, .. } = request;
        let density_unit = if request.per_centimetre { DensityUnit::Centimetre } else { DensityUnit::Inch };
        let density = (request.x_density, request.y_density);
        let encoding = JpegEncoding {
            quality,
            progressive,
            optimize_size,
            chroma_downsampling,
            density_unit,
            density,
            xmp,
        };
        entry(|| {
            self.begin_encode(handle, &shape, move |pixels, shape| {
                image::encode_jpeg(pixels, shape, &encoding)
            })
        })
    }

    #[napi]
    pub fn begin_png(&self, handle: f64, shape: Vec<u32>, compression: i32) -> napi::Result<Job, Code> {
        entry(|| {
            self.begin_encode(handle, &shape, move |pixels, shape| {
                image::encode_png(pixels, shape, compression)
            })
        })
    }
}

impl Session {
    fn adopt(&mut self, pixels: Tensor) -> Result<DecodedImage> {
        let shape = pixels.shape().iter().map(|&size| size as u32).collect();
        Ok(DecodedImage { handle: self.handles.insert(pixels.into_value())?, shape })
    }

    /// Encodes the start of a tensor, whose storage the job keeps until it has run.
    fn begin_encode(
        &self,
        handle: f64,
        shape: &[u32],
        encode: impl FnOnce(&[u8], [usize; 3]) -> Result<Vec<u8>> + Send + 'static,
    ) -> Result<Job> {
        let &[height, width, channels] = shape else {
            bail!(Shape, "An image must have shape [height, width, channels], not {shape:?}");
        };
        let shape = [height, width, channels].map(|size| size as usize);
        let len = element_count(&shape)?;
        let (scheduler, value) = (self.engine.scheduler().clone(), self.handles.get(handle)?.clone());
        Ok(Job::new(move || {
            scheduler.wait_for(&value);
            encode(&samples(value.buffer()?, len)?, shape)
        }))
    }
}

fn decode(
    file: &[u8],
    options: &image::Options,
    allocate: impl FnOnce(usize) -> Result<Buffer>,
) -> Result<Tensor> {
    let _core = cores::occupy();
    let plan = image::probe(file, options)?;
    let shape = plan.shape();
    let mut buffer = allocate(element_count(&shape)?)?;
    plan.decode_into(buffer.of_mut())?;
    Tensor::new(shape.into(), Value::ready(buffer))
}

/// The first `len` elements, truncated and wrapped as a `Uint8Array` would.
fn samples(buffer: &Buffer, len: usize) -> Result<Cow<'_, [u8]>> {
    fn narrow<T: Copy>(values: &[T], len: usize, wrap: impl Fn(T) -> u8) -> Result<Cow<'static, [u8]>> {
        let mut bytes = memory::with_capacity(len)?;
        bytes.extend(arrays::prefix(values, len)?.iter().map(|&value| wrap(value)));
        Ok(bytes.into())
    }
    // A float too large for an i32 is a multiple of 256.
    let wrap_float = |value: f32| if value < i32::MAX as f32 { value as i32 as u8 } else { 0 };
    match buffer.dtype() {
        DType::U8 | DType::Bool => arrays::prefix(buffer.of(), len).map(Cow::Borrowed),
        DType::I32 => narrow(buffer.of(), len, |value: i32| value as u8),
        DType::F32 => narrow(buffer.of(), len, wrap_float),
        _ => bail!(DType, "An image must be float32, int32 or bool"),
    }
}
