// String tensors live in JavaScript. A kernel that moves or compares them runs natively on their numbers.

import { type TensorInfo, util } from '@tensorflow/tfjs';
import { checkArrayLength, type Inputs, type Kernel } from './types';

const MOVING = new Set(
  `BatchToSpaceND Concat DepthToSpace GatherNd GatherV2 MirrorPad Pack Reverse Select Slice
  SpaceToBatchND SparseToDense SplitV StridedSlice TensorScatterUpdate Tile Transpose Unpack`.split(/\s+/),
);
const COMPARING = new Set(['Equal', 'Greater', 'GreaterEqual', 'Less', 'LessEqual', 'NotEqual', 'Unique']);
const STEERING = new Set(['condition', 'indices', 'sparseIndices']);

/** Number 0 is the empty string, which is then what padding comes out as. */
class Numbering {
  readonly strings: Uint8Array[] = [new Uint8Array(0)];

  /** Any numbers will do for a kernel that only moves them. */
  inTurn(lists: Uint8Array[][]): Int32Array[] {
    return lists.map((list) => Int32Array.from(list, (bytes) => this.strings.push(bytes) - 1));
  }

  /** Numbers that compare as the strings' bytes do. */
  inOrder(lists: Uint8Array[][]): Int32Array[] {
    const numbers = new Map<Uint8Array, number>();
    for (const bytes of lists.flat().sort(Buffer.compare)) {
      if (Buffer.compare(bytes, this.strings[this.strings.length - 1]) !== 0) this.strings.push(bytes);
      numbers.set(bytes, this.strings.length - 1);
    }
    return lists.map((list) => Int32Array.from(list, (bytes) => numbers.get(bytes) as number));
  }
}

/** The kernel, extended to strings if they make sense for it. */
export function withStrings(name: string, kernel: Kernel): Kernel {
  if (!MOVING.has(name) && !COMPARING.has(name)) return kernel;
  return (backend, inputs, attrs) => {
    let hasStrings = false;
    for (const key in inputs) hasStrings ||= inputs[key]?.dtype === 'string';
    if (!hasStrings) return kernel(backend, inputs, attrs);

    // Indices and conditions stay as they are. Any other input that is no string makes the kernel refuse the strings.
    const data = Object.entries(inputs).filter(([key]) => !STEERING.has(key));
    if (data.some(([, input]) => input.dtype !== 'string')) return kernel(backend, inputs, attrs);
    const lists = data.map(([, { dataId }]) => backend.readSync(dataId) as Uint8Array[]);
    const numbering = new Numbering();
    const numbers = MOVING.has(name) ? numbering.inTurn(lists) : numbering.inOrder(lists);
    const numbered: Inputs = { ...inputs };
    for (const [index, [key, { shape }]] of data.entries())
      numbered[key] = backend.tensor(numbers[index], shape, 'int32');

    const toStrings = (output: TensorInfo, index = 0): TensorInfo => {
      if (output.dtype === 'bool' || (name === 'Unique' && index === 1)) return output;
      checkArrayLength(
        Math.max(0, util.sizeFromShape(output.shape) - numbering.strings.length),
        'new strings',
      );
      const chosen = backend.readSync(output.dataId) as Int32Array;
      const strings = Array.from(chosen, (number) => numbering.strings[number]);
      return backend.tensor(strings, output.shape, 'string');
    };
    const outputs = kernel(backend, numbered, attrs);
    return Array.isArray(outputs) ? outputs.map(toStrings) : toStrings(outputs);
  };
}
