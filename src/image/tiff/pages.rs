//! The pages of a TIFF, as the frames of one picture.

use std::collections::HashSet;

use super::{open_page, tags};
use crate::error::Result;
use crate::image::directory::Directory;
use crate::image::format::Format;
use crate::image::memory;
use crate::image::opened::Opened;
use crate::image::options::Options;
use crate::image::orientation::Orientation;
use crate::image::size::Size;

/// The first directory, and the later ones that are whole and are neither thumbnails nor masks.
pub fn pages<'a>(file: &[u8], first: Directory<'a>) -> Vec<Directory<'a>> {
    const THUMBNAIL_OR_MASK: usize = 1 | 4;

    // A chain of directories can lead in a circle, and they can overlap.
    let (mut seen, mut total_len) = (HashSet::from([first.start]), 0);
    let later = std::iter::successors(first.next(), Directory::next).take_while(|directory| {
        total_len += directory.byte_len();
        directory.is_whole && total_len <= file.len() && seen.insert(directory.start)
    });
    let is_page = |directory: &Directory| {
        let kind = directory.number(tags::SUBFILE_TYPE).unwrap_or(0);
        kind & THUMBNAIL_OR_MASK == 0 && directory.field(tags::WIDTH).is_some()
    };
    [first].into_iter().chain(later.filter(is_page)).collect()
}

/// Pages may differ in size. Each lies in the top left corner, and the rest of its frame is transparent black.
pub fn open<'a>(file: &'a [u8], pages: &[Directory<'a>], options: &Options) -> Result<Opened<'a>> {
    let selection = options.selection(pages.len());
    let wanted: Vec<_> =
        pages.iter().zip(selection.places()).filter_map(|(&page, place)| place.and(Some(page))).collect();
    let open = move |page: &Directory<'a>, options: &Options| {
        let page = open_page(file, page, options)?;
        Ok(if options.auto_orient { page } else { Opened { orientation: Orientation::UPRIGHT, ..page } })
    };

    let (mut sizes, mut has_alpha) = (Vec::new(), false);
    for page in &wanted {
        let page: Opened = open(page, options)?;
        has_alpha |= page.has_alpha;
        sizes.push(page.upright_size());
    }
    let most = |side: fn(&Size) -> usize| sizes.iter().map(side).max().unwrap_or(0);
    let (height, width) = (most(|size| size.height), most(|size| size.width));
    options.check_size(Format::Tiff, wanted.len(), height, width)?;
    let channels = options.channels_or(if has_alpha { 4 } else { most(|size| size.channels) });
    has_alpha |= sizes.iter().any(|size| (size.height, size.width) != (height, width));

    let size = Size { frames: wanted.len(), height, width, channels };
    let options = Options { channels, ..options.clone() };
    let decode = Box::new(move |out: &mut [u8]| {
        for (page, frame) in wanted.iter().zip(out.chunks_exact_mut(size.frame_bytes())) {
            let page = open(page, &options)?;
            let (row_len, len) = (page.upright_size().width * channels, page.size.frame_bytes());
            let mut pixels = memory::zeroed(len)?;
            page.decode_upright(&mut pixels)?;
            frame.fill(0);
            for (row, out) in pixels.chunks_exact(row_len).zip(frame.chunks_exact_mut(width * channels)) {
                out[..row_len].copy_from_slice(row);
            }
        }
        Ok(())
    });
    Ok(Opened { size, orientation: Orientation::UPRIGHT, has_alpha, decode })
}
