//! Lays a picture that has transparency over one colour.

use super::format::Format;
use super::memory;
use super::opened::Opened;
use super::pixels::{self, Rgb, Rgba};
use super::size::Size;

/// `image` has four channels, and the result has `channels`.
pub fn flatten(image: Opened<'_>, format: Format, background: Rgb, channels: usize) -> Opened<'_> {
    let Opened { size, orientation, decode, .. } = image;
    let decode = Box::new(move |out: &mut [u8]| {
        let mut colours: Vec<Rgba> = memory::zeroed_as(size.frames * size.height * size.width)?;
        decode(colours.as_flattened_mut())?;
        // Most BMPs of 32 bits leave their fourth byte at zero, and viewers take those for opaque.
        let is_opaque = format == Format::Bmp && colours.iter().all(|colour| colour[3] == 0);
        for colour in &mut colours {
            let alpha = if is_opaque { 255 } else { u32::from(colour[3]) };
            let mix = |at: usize| u32::from(colour[at]) * alpha + u32::from(background[at]) * (255 - alpha);
            let [red, green, blue] = [0, 1, 2].map(|at| ((mix(at) + 127) / 255) as u8);
            *colour = [red, green, blue, 255];
        }
        pixels::convert(colours.as_flattened(), 4, out, channels);
        Ok(())
    });
    Opened { size: Size { channels, ..size }, orientation, has_alpha: false, decode }
}
