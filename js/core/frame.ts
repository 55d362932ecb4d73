// An op's arguments and outputs as plain numbers in one array. src/binding/args.rs describes the format.

import { type Argument, type ChoiceOf, Optional, type TensorArgument } from './arguments';
import { invalid, tenonError } from './errors';
import { CHOICES, type SingleOps } from './protocol';

export { type Argument, Optional, type TensorArgument };

/** The ops with one output that can be called with these arguments. */
export type OpTaking<Arguments> = {
  [Name in keyof SingleOps]: Arguments extends SingleOps[Name] ? Name : never;
}[keyof SingleOps];

export interface Output {
  handle: number;
  /** In the native numbering. */
  dtype: number;
  shape: number[];
}

const NUMBERS = new Map<string, number>(CHOICES.DType.map((name, number) => [name, number]));

type Enums = typeof CHOICES;

/** A name that gets past the type checker gives -1, which the addon refuses. */
export function choice<Enum extends keyof Enums>(of: Enum, name: Enums[Enum][number]): ChoiceOf<Enum> {
  const names: readonly string[] = CHOICES[of];
  return names.indexOf(name) as ChoiceOf<Enum>;
}

export function dtypeNumber(dtype: Enums['DType'][number]): ChoiceOf<'DType'> {
  const number = NUMBERS.get(dtype);
  if (number !== undefined && dtype !== 'string') return number as ChoiceOf<'DType'>;
  throw tenonError('ERR_TENON_DTYPE', `${dtype} tensors are not supported here`);
}

export class Frame {
  numbers = new Float64Array(256);
  length = 0;
  #read = 0;

  /** Without `handleOf`, it takes no tensors. */
  constructor(private readonly handleOf?: (tensor: TensorArgument) => number) {}

  write(args: readonly Argument[]): void {
    this.length = 0;
    this.#read = 0;
    for (let index = 0; index < args.length; index++) this.#append(args[index]);
  }

  rewind(): void {
    this.#read = 0;
  }

  next(): number {
    return this.numbers[this.#read++];
  }

  nextSizes(rank: number): number[] {
    const shape: number[] = [];
    // Sizes fit 31 bits. As small integers, they keep the shape the kind of array that TF.js is compiled for.
    for (let axis = 0; axis < rank; axis++) shape.push(this.next() | 0);
    return shape;
  }

  nextOutput(): Output {
    const handle = this.next();
    const dtype = this.next() | 0;
    return { handle, dtype, shape: this.nextSizes(this.next()) };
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
    } else if (Array.isArray(argument) || ArrayBuffer.isView(argument)) {
      const list = argument as readonly Argument[];
      this.#push(list.length);
      for (let index = 0; index < list.length; index++) this.#append(list[index]);
    } else if (argument instanceof Optional) {
      this.#append(argument.value == null ? [] : [argument.value]);
    } else if (this.handleOf && (argument as TensorArgument | undefined)?.dataId) {
      this.#push(this.handleOf(argument as TensorArgument));
      this.#append((argument as TensorArgument).shape);
    } else {
      throw invalid(`Expected a number or a tensor, not ${String(argument)}`);
    }
  }
}
