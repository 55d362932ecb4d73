// A SavedModel's signatures, in the forms that tfjs-node gives them.

import type { DataType, MetaGraph, ModelTensorInfo, SavedModelTensorInfo } from '@tensorflow/tfjs';
import type { Port, Signature } from '../../core/model/native';

/** By TensorFlow's number, with the dtype as which each crosses. */
const DTYPES: Record<number, [string, DataType]> = {
  1: ['DT_FLOAT', 'float32'],
  2: ['DT_DOUBLE', 'float32'],
  3: ['DT_INT32', 'int32'],
  4: ['DT_UINT8', 'int32'],
  5: ['DT_INT16', 'int32'],
  6: ['DT_INT8', 'int32'],
  7: ['DT_STRING', 'string'],
  8: ['DT_COMPLEX64', 'complex64'],
  9: ['DT_INT64', 'int32'],
  10: ['DT_BOOL', 'bool'],
  14: ['DT_BFLOAT16', 'float32'],
  17: ['DT_UINT16', 'int32'],
  18: ['DT_COMPLEX128', 'complex64'],
  19: ['DT_HALF', 'float32'],
  22: ['DT_UINT32', 'int32'],
  23: ['DT_UINT64', 'int32'],
};
/** A reference to a variable has the number of its dtype plus this. */
const REFERENCE = 100;

/** tfjs-node's shapes hold protobuf objects, not numbers, and programs read them in both these ways. */
class Dim {
  readonly array: [size: number, name?: string];

  constructor(size: number, name: string) {
    this.array = name ? [size, name] : [size];
  }

  getSize(): number {
    return this.array[0];
  }

  getName(): string {
    return this.array[1] ?? '';
  }

  toObject(): { size: number; name: string } {
    return { size: this.getSize(), name: this.getName() };
  }

  toString(): string {
    return String(this.getSize());
  }
}

export function tensorInfo({
  name,
  typeNumber,
  sizes = [],
  sizeNames,
}: Port): ModelTensorInfo & SavedModelTensorInfo {
  const [tfDtype, dtype] = DTYPES[typeNumber % REFERENCE] ?? ['DT_INVALID', 'float32'];
  const shape = sizes.map((size, axis) => new Dim(size, sizeNames[axis]));
  return { dtype, tfDtype, name, shape: shape as unknown as number[] };
}

export function metaGraph({ tags, signatures }: { tags: string[]; signatures: Signature[] }): MetaGraph {
  const byKey = (ports: Port[]) => Object.fromEntries(ports.map((port) => [port.key, tensorInfo(port)]));
  const entries = signatures.map(({ name, inputs, outputs }) => [
    name,
    { inputs: byKey(inputs), outputs: byKey(outputs) },
  ]);
  return { tags, signatureDefs: Object.fromEntries(entries) };
}
