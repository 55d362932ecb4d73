//! AVIF: stills, grids of tiles and animations, with alpha, of 8 to 12 bits.

mod av1;
mod boxes;
mod colours;
mod items;
mod source;
mod tracks;

use super::abort::Abort;
use super::animation::Selection;
use super::format::Format;
use super::memory;
use super::opened::Opened;
use super::options::Options;
use super::pixels::{self, Area};
use super::size::Size;
use crate::error::Result;
use av1::{Picture, Stream};
use colours::Target;
use source::{Layer, Source};

fn source(file: &[u8]) -> Result<Source<'_>> {
    let source = tracks::source(file).or_else(|| items::source(file));
    source.ok_or_else(|| Format::Avif.corrupt("its header is damaged or cut off"))
}

pub(super) fn frame_count(file: &[u8]) -> usize {
    source(file).map_or(1, |source| source.frame_count())
}

impl Source<'_> {
    fn frame_count(&self) -> usize {
        self.alpha.iter().map(Layer::frame_count).fold(self.colours.frame_count(), usize::min)
    }
}

pub(super) fn open<'a>(file: &'a [u8], options: &Options) -> Result<Opened<'a>> {
    let mut source = source(file)?;
    let selection = options.selection(source.frame_count());
    for layer in [&source.colours].into_iter().chain(&source.alpha) {
        check_cost(layer, selection, file.len(), options)?;
    }
    let (area, has_alpha) = (source.colours.visible_area(), source.alpha.is_some());
    let stored = if source.colours.is_grey() { 1 } else { 3 };
    let channels = options.channels_or(if has_alpha { 4 } else { stored });
    source.alpha = source.alpha.filter(|_| channels == 4 || source.is_premultiplied);
    if source.alpha.as_ref().is_some_and(|alpha| alpha.sides != source.colours.sides) {
        return Err(Format::Avif.unsupported("alpha of another size than the picture"));
    }
    let size = Size { frames: selection.count, height: area.height, width: area.width, channels };
    let (orientation, abort) = (source.colours.orientation(), options.extras.abort.clone());
    let decode = Box::new(move |out: &mut [u8]| decode(&source, selection, size, &abort, out));
    Ok(Opened { size, orientation, has_alpha, decode })
}

fn check_cost(layer: &Layer, selection: Selection, file_len: usize, options: &Options) -> Result<()> {
    /// The smallest side of a tile that the standard allows. A smaller picture takes about as long.
    const MIN_SIDE: usize = 64;

    options.check_size(Format::Avif, selection.count, layer.sides[0], layer.sides[1])?;
    let tile_pixels =
        layer.tile_sides.iter().fold(1, |pixels: usize, &side| pixels.saturating_mul(side.max(MIN_SIDE)));
    let frame_pixels = tile_pixels.saturating_mul(layer.tiles_per_frame());
    if layer.tiles_per_frame() > 1 && frame_pixels / 4 > layer.sides[0] * layer.sides[1] {
        // A tile is decoded whole, however little of it lies inside the picture.
        let [height, width] = [0, 1].map(|axis| layer.grid[axis] * layer.tile_sides[axis].max(MIN_SIDE));
        options.check_size(Format::Avif, 1, height, width)?;
    }
    options.check_work(Format::Avif, std::iter::repeat_n(frame_pixels, selection.span))?;
    // Tiles may share their data, but a small file must not get to be read thousands of times.
    let data_len: usize = layer.samples.iter().flatten().map(|extent| extent.len()).sum();
    if data_len > 2 * file_len + frame_pixels.saturating_mul(4).min(1 << 30) {
        return Err(Format::Avif.corrupt("its tiles or frames overlap"));
    }
    Ok(())
}

fn decode(source: &Source, selection: Selection, size: Size, abort: &Abort, out: &mut [u8]) -> Result<()> {
    let (area, coding) = (source.colours.visible_area(), source.colours.colour_coding());
    let channels = if source.alpha.is_some() { 4 } else { 3 };
    let mut unconverted = memory::zeroed(if channels == size.channels { 0 } else { area.len() * channels })?;
    let mut colours = Tiles::new(&source.colours, area, channels, abort);
    let mut alpha = source.alpha.as_ref().map(|layer| Tiles::new(layer, area, channels, abort));

    for (frame, place) in selection.places().enumerate() {
        let mut drawn = place.map(|place| match channels == size.channels {
            true => size.frame_in(out, place),
            false => &mut unconverted[..],
        });
        colours.decode(frame, drawn.as_deref_mut(), |tile, target| {
            colours::draw_colours(tile, coding, target)
        })?;
        if let Some(alpha) = &mut alpha {
            alpha.decode(frame, drawn.as_deref_mut(), |tile, target| {
                colours::draw_alpha(tile, target);
                Ok(())
            })?;
        }
        if let Some(drawn) = drawn.filter(|_| source.is_premultiplied && alpha.is_some()) {
            drawn.as_chunks_mut().0.iter_mut().for_each(divide_by_alpha);
        }
        if let Some(place) = place.filter(|_| channels != size.channels) {
            pixels::convert(&unconverted, channels, size.frame_in(out, place), size.channels);
        }
    }
    Ok(())
}

fn divide_by_alpha([colour @ .., alpha]: &mut [u8; 4]) {
    let alpha = u32::from(*alpha);
    for level in colour {
        *level =
            (255 * u32::from(*level) + alpha / 2).checked_div(alpha).map_or(0, |level| level.min(255) as u8);
    }
}

struct Tiles<'a> {
    layer: &'a Layer<'a>,
    stream: Stream,
    area: Area,
    channels: usize,
    abort: &'a Abort,
}

impl<'a> Tiles<'a> {
    fn new(layer: &'a Layer<'a>, area: Area, channels: usize, abort: &'a Abort) -> Self {
        Self { layer, stream: Stream::new(layer.tile_sides), area, channels, abort }
    }

    /// Later frames build on a frame, so it is decoded even where there is no `out` to draw it in.
    fn decode(
        &mut self,
        frame: usize,
        mut out: Option<&mut [u8]>,
        draw: impl Fn(&Picture, Target) -> Result<()>,
    ) -> Result<()> {
        let Self { layer, area, channels, .. } = *self;
        let [height, width] = layer.tile_sides;
        for (tile, sample) in
            layer.samples[frame * layer.tiles_per_frame()..][..layer.tiles_per_frame()].iter().enumerate()
        {
            self.abort.check()?;
            let picture = self.stream.next(sample)?;
            let (top, left) = (tile / layer.grid[1] * height, tile % layer.grid[1] * width);
            let rows = area.top.saturating_sub(top)..height.min((area.top + area.height).saturating_sub(top));
            let columns =
                area.left.saturating_sub(left)..width.min((area.left + area.width).saturating_sub(left));
            if let Some(out) = out.as_deref_mut().filter(|_| !rows.is_empty() && !columns.is_empty()) {
                let first = (top + rows.start - area.top) * area.width + left + columns.start - area.left;
                let (out, row_len) = (&mut out[first * channels..], area.width * channels);
                draw(&picture, Target { rows, columns, out, row_len, channels })?;
            }
        }
        Ok(())
    }
}
