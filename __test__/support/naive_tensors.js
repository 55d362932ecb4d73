// Reads and builds ONNX tensors an element at a time, for references that follow the standard's formulas.

const { sizeOf, tensor } = require('./onnx_models');

const range = (length) => Array.from({ length }, (_, index) => index);
const sum = (length, term) => range(length).reduce((total, index) => total + term(index), 0);

/** One element, with broadcasting: the indices line up with the last axes, and an axis of size 1 repeats. */
function at({ data, dims }, ...indices) {
  const own = indices.slice(indices.length - dims.length);
  return Number(data[dims.reduce((offset, size, axis) => offset * size + (size === 1 ? 0 : own[axis]), 0)]);
}

/** The tensor whose elements are `element(...indices)`. */
function tabulate(dims, element, type = 'float32') {
  const indicesOf = (offset) =>
    dims.map((size, axis) => Math.floor(offset / sizeOf(dims.slice(axis + 1))) % size);
  const values = range(sizeOf(dims)).map((offset) => element(...indicesOf(offset)));
  return tensor(type, values, dims);
}

/** From `[batch, heads, steps, size]` to `[batch, steps, heads * size]`. */
function mergeHeads(x) {
  const [batch, heads, steps, size] = x.dims;
  return tabulate([batch, steps, heads * size], (b, step, c) =>
    at(x, b, Math.floor(c / size), step, c % size),
  );
}

module.exports = { at, mergeHeads, range, sum, tabulate };
