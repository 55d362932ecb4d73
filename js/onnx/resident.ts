// Outputs that stay in native memory, because the caller most likely only feeds them back, or never looks at them.
//
// To its holder such a tensor is like any other. The first read of its `data` makes it an ordinary one, since that
// array may be changed from then on.

import { Tensor } from 'onnxruntime-common';
import type { Crossing } from '../core/model/native';
import { ARRAYS, type NumericType, typeOf } from './arrays';
import { Lineage } from './lineage';

/** Less is copied as quickly as it is kept. */
const MIN_BYTES = 4 << 10;
/** Exporters' names for a decoder's cache, and for the attention maps that only some tasks read. */
const SELDOM_READ = /^present|attentions/;

interface Residence {
  lineage: Lineage;
  /** As it was made. A library may give the tensor other `dims`. */
  shape: readonly number[];
  onRead(): void;
}

const residences = new WeakMap<Tensor, Residence>();

/** A new handle to the tensor's values, if native memory has just those. Otherwise its `data` is ready. */
export function lend(tensor: Tensor): number | undefined {
  const residence = residences.get(tensor);
  if (residence?.lineage.isLatest(residence.shape)) return residence.lineage.lend();
  copyOut(tensor);
  return undefined;
}

function leave(tensor: Tensor): void {
  residences.get(tensor)?.lineage.leave();
  residences.delete(tensor);
}

function copyOut(tensor: Tensor): void {
  const residence = residences.get(tensor);
  if (!residence) return;
  const values = new ARRAYS[tensor.type as NumericType](tensor.size);
  residence.lineage.read(values);
  leave(tensor);
  Object.assign(tensor, { cpuData: new Tensor(tensor.type as NumericType, values).data });
}

// All tensors share these accessors, so that V8 gives them one hidden class.

const OWN_DATA: PropertyDescriptor = {
  enumerable: true,
  configurable: true,
  get(this: Tensor) {
    residences.get(this)?.onRead();
    copyOut(this);
    return Reflect.get(Tensor.prototype, 'data', this);
  },
};

/** The private member behind `data`. */
const CPU_DATA: PropertyDescriptor = {
  ...OWN_DATA,
  set(this: Tensor, value: unknown) {
    leave(this);
    Object.defineProperty(this, 'cpuData', { value, writable: true });
  },
};

const DISPOSE: PropertyDescriptor = {
  configurable: true,
  writable: true,
  value(this: Tensor) {
    leave(this);
    Tensor.prototype.dispose.call(this);
  },
};

/** Makes `data` an own property, as onnxruntime once had it. Some libraries copy a tensor by its properties. */
export function withOwnData<T extends Tensor>(tensor: T): T {
  return Object.defineProperty(tensor, 'data', OWN_DATA);
}

/** Chooses which of one session's outputs stay. */
export class Residency {
  readonly #read = new Set<string>();
  readonly #fedBack = new Set<string>();
  /** The names of the outputs that are large enough to keep. */
  readonly #names = new WeakMap<Tensor, string>();

  /** Gives a function that makes a tensor of a run's output, and takes over its handle, if it is to stay. */
  forRun(feeds: Tensor[]): (value: Crossing, name: string) => Tensor | undefined {
    const forebears = new Map<string, Tensor>();
    for (const feed of feeds) {
      const name = this.#names.get(feed);
      if (name === undefined) continue;
      this.#fedBack.add(name);
      forebears.set(name, feed);
    }
    return (value, name) => this.#keep(value, name, forebears.get(name));
  }

  noteOutput(tensor: Tensor, name: string): void {
    if (tensor.size * Float32Array.BYTES_PER_ELEMENT >= MIN_BYTES) this.#names.set(tensor, name);
  }

  #keep(value: Crossing, name: string, forebear?: Tensor): Tensor | undefined {
    const type = typeOf(value);
    if (type === 'string') return undefined;
    const bytes = value.length * ARRAYS[type].BYTES_PER_ELEMENT;
    if (bytes < MIN_BYTES || this.#read.has(name)) return undefined;
    if (!this.#fedBack.has(name) && !SELDOM_READ.test(name)) return undefined;
    const lineage = Lineage.keep(value, bytes, forebear && residences.get(forebear)?.lineage);
    if (!lineage) return undefined;

    const tensor = new Tensor(type, new ARRAYS[type](0));
    Object.assign(tensor, { cpuData: undefined, dims: [...value.shape], size: value.length });
    residences.set(tensor, { lineage, shape: value.shape, onRead: () => this.#read.add(name) });
    // Programs peek at `cpuData`. transformers.js 4 does so with each feed, and needs no values from it.
    if (!SELDOM_READ.test(name)) Object.defineProperty(tensor, 'cpuData', CPU_DATA);
    return withOwnData(Object.defineProperty(tensor, 'dispose', DISPOSE));
  }
}
