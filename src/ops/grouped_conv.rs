use super::conv::{conv, convolve_groups};
use super::depthwise::depthwise;
use super::prelude::*;
use super::window::Sliding;

/// Like [`conv`], but the filter may have a fraction of the input's channels. Then both sides' channels are
/// cut into that many groups, each of which is convolved by itself.
pub fn grouped_conv(cx: &dyn Context, x: &Tensor, filter: &Tensor, sliding: &Sliding) -> Result<Tensor> {
    let (sizes, used, columns, groups) = match (x.shape(), filter.shape()) {
        (&[.., channels], &[ref sizes @ .., used, columns])
            if (1..channels).contains(&used) && channels % used == 0 && columns % (channels / used) == 0 =>
        {
            (sizes, used, columns, channels / used)
        }
        _ => return conv(cx, x, filter, sliding),
    };
    let columns = columns / groups;
    if let (1, &[height, width]) = (used, sizes) {
        return depthwise(cx, x, &filter.reshape(&[height, width, groups, columns])?, sliding);
    }
    convolve_groups(cx, x, filter, sliding.over(x.shape(), sizes)?, [groups, used, columns])
}
