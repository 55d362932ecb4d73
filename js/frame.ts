// An op's arguments and outputs as plain numbers in one array. src/binding/args.rs describes the format.

import type { DataType, TensorInfo } from '@tensorflow/tfjs';
import { tenonError } from './errors';

export type Argument = number | boolean | TensorInfo | Optional | readonly Argument[];

/** Marks an argument that may be absent. */
export class Optional {
  constructor(readonly value: Argument | null | undefined) {}
}

export interface Output {
  handle: number;
  dtype: DataType;
  shape: number[];
}

/** By native number. The second is one byte a sample, as decoded images are stored. */
const DTYPES: readonly DataType[] = ['bool', 'int32', 'int32', 'float32', 'complex64'];

export function dtypeNumber(dtype: DataType): number {
  const number = DTYPES.lastIndexOf(dtype);
  if (number < 0) throw tenonError('ERR_TENON_DTYPE', `${dtype} tensors are not supported here`);
  return number;
}

export class Frame {
  numbers = new Float64Array(256);
  length = 0;

  constructor(private readonly handleOf: (tensor: TensorInfo) => number) {}

  write(args: readonly Argument[]): void {
    this.length = 0;
    for (const argument of args) this.#append(argument);
  }

  outputs(): Output[] {
    const { numbers } = this;
    const outputs: Output[] = [];
    for (let at = 1; outputs.length < numbers[0]; ) {
      const handle = numbers[at++];
      const dtype = DTYPES[numbers[at++]];
      const shape: number[] = [];
      // Sizes fit 31 bits. As small integers, they keep the shape the kind of array that TF.js is compiled for.
      for (let rank = numbers[at++]; rank > 0; rank--) shape.push(numbers[at++] | 0);
      outputs.push({ handle, dtype, shape });
    }
    return outputs;
  }

  #push(number: number): void {
    if (this.length === this.numbers.length) {
      const larger = new Float64Array(2 * this.length);
      larger.set(this.numbers);
      this.numbers = larger;
    }
    this.numbers[this.length++] = number;
  }

  #append(argument: Argument): void {
    if (typeof argument === 'number' || typeof argument === 'boolean') {
      this.#push(Number(argument));
    } else if (typeof argument !== 'object' || argument === null) {
      throw tenonError(
        'ERR_TENON_INVALID_ARGUMENT',
        `Expected a number or a tensor, not ${String(argument)}`,
      );
    } else if ('dataId' in argument) {
      this.#push(this.handleOf(argument));
      this.#append(argument.shape);
    } else if (argument instanceof Optional) {
      this.#append(argument.value == null ? [] : [argument.value]);
    } else {
      this.#push(argument.length);
      for (let index = 0; index < argument.length; index++) this.#append(argument[index]);
    }
  }
}
