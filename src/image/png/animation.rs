//! The frames of an animated PNG. Each is made into a file of its own for the decoder.

use png::Transformations;

use super::Png;
use super::chunks::{Chunk, SIGNATURE_LEN, append, chunks};
use crate::error::Result;
use crate::image::abort::Abort;
use crate::image::animation::{Disposal, Patch};
use crate::image::format::Format;
use crate::image::memory;
use crate::image::options::{DecodeMode, Options};
use crate::image::pixels::{Area, Rgba};

/// The start of the file, and the chunks that all frames need.
#[derive(Clone, Copy)]
struct Shared<'a> {
    signature: &'a [u8],
    header: Option<Chunk<'a>>,
    colours: [Option<Chunk<'a>>; 2],
}

pub struct Frame<'a> {
    shared: Shared<'a>,
    area: Area,
    disposal: Disposal,
    blends: bool,
    data: Vec<&'a [u8]>,
}

fn numbers<const COUNT: usize>(bytes: &[u8]) -> [usize; COUNT] {
    std::array::from_fn(|at| u32::from_be_bytes(bytes.as_chunks().0[at]) as usize)
}

/// The whole frames, or none for a still picture.
///
/// The picture for viewers that cannot animate need not be a frame. People see it too, so then it comes first.
pub fn frames(file: &[u8], whole: Area) -> Vec<Frame<'_>> {
    let find = |name| chunks(file).take_while(|chunk| chunk.name != b"IDAT").find(|chunk| chunk.name == name);
    if find(b"acTL").is_none() {
        return Vec::new();
    }
    let colours = [find(b"PLTE"), find(b"tRNS")];
    let shared = Shared { signature: &file[..SIGNATURE_LEN], header: find(b"IHDR"), colours };
    let frame = |area, disposal, blends| Frame { shared, area, disposal, blends, data: Vec::new() };

    let mut frames = vec![frame(whole, Disposal::Erase, false)];
    for chunk in chunks(file) {
        let last = frames.len() - 1;
        match (chunk.name, chunk.data) {
            (b"IDAT" | b"fdAT", _) if chunk.checksum.is_none() => drop(frames.pop()),
            (b"IDAT", data) | (b"fdAT", [_, _, _, _, data @ ..]) => frames[last].data.push(data),
            (b"fcTL", control) if control.len() >= 26 => {
                let [_, width, height, left, top] = numbers(control);
                let disposal = match control[24] {
                    1 => Disposal::Erase,
                    2 => Disposal::Undo,
                    _ => Disposal::Keep,
                };
                frames.pop_if(|frame| frame.data.is_empty());
                frames.push(frame(Area { left, top, width, height }, disposal, control[25] == 1));
            }
            _ => {}
        }
    }
    frames.pop_if(|frame| frame.data.is_empty());
    frames
}

impl Frame<'_> {
    fn file(&self) -> Result<Vec<u8>> {
        let Shared { signature, header, colours } = self.shared;
        let format = header.and_then(|header| header.data.get(8..13)).ok_or_else(|| Format::Png.cut_off())?;
        let sides = [self.area.width, self.area.height].map(|side| (side as u32).to_be_bytes());
        let data_len: usize = self.data.iter().map(|data| data.len() + 12).sum();

        let mut file = memory::with_capacity(data_len + 2048)?;
        file.extend_from_slice(signature);
        append(&mut file, b"IHDR", &[sides.as_flattened(), format].concat(), 0);
        for Chunk { name, data, checksum } in colours.into_iter().flatten() {
            append(&mut file, name, &data[..data.len().min(3 * 256)], checksum.unwrap_or(0));
        }
        self.data.iter().for_each(|data| append(&mut file, b"IDAT", data, 0));
        append(&mut file, b"IEND", &[], 0);
        Ok(file)
    }
}

impl Patch for Frame<'_> {
    fn area(&self) -> Area {
        self.area
    }

    fn disposal(&self) -> Disposal {
        self.disposal
    }

    fn blends(&self) -> bool {
        self.blends
    }

    fn decode(&self, out: &mut [Rgba], abort: &Abort) -> Result<()> {
        let mut options = Options::unlimited(DecodeMode::Still, 4);
        options.extras.abort = abort.clone();
        let png = Png::open(&self.file()?, &options, Transformations::EXPAND | Transformations::STRIP_16)?;
        png.decode(out.as_flattened_mut())
    }
}
