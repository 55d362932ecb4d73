//! The decoder of `zune-jpeg`, with no limit of its own on a picture's size.

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::image::abort::Abort;

pub type Decoder<'a> = JpegDecoder<ZCursor<&'a [u8]>>;

pub fn decoder(bytes: &[u8], settings: DecoderOptions) -> Decoder<'_> {
    let any_side = usize::from(u16::MAX);
    JpegDecoder::new_with_options(
        ZCursor::new(bytes),
        settings.set_max_width(any_side).set_max_height(any_side),
    )
}

pub fn abortable_decoder<'a>(bytes: &'a [u8], settings: DecoderOptions, abort: &Abort) -> Decoder<'a> {
    let (mut decoder, abort) = (decoder(bytes, settings), abort.clone());
    decoder.set_cancel(move || abort.is_requested());
    decoder
}
