/** The image codecs choose their own vector code. This stands alone, so that it can run in another process. */
async function roundTrip(tf) {
  const image = tf
    .range(0, 40 * 24 * 3, 1, 'int32')
    .mod(251)
    .cast('int32')
    .reshape([40, 24, 3]);
  const files = [await tf.node.encodePng(image), await tf.node.encodeJpeg(image)];
  return files.map((file) => Array.from(tf.node.decodeImage(file).dataSync()));
}

module.exports = { roundTrip };
