import { inspect } from 'node:util';
import type { InferenceSession as Ort, Tensor } from 'onnxruntime-common';
import { invalid, tenonError, withoutPasswords } from '../core/errors';
import { Cancellation } from '../core/model/cancellation';
import type { ModelNode, NativeModel, Port } from '../core/model/native';
import { type Feeds, type Hook, Runner, type RunOptions } from '../core/model/runner';
import { expectTensor, isTensor, onnxDialect } from './dialect';
import { fillAll } from './fill';
import { load } from './load';
import { Residency } from './resident';

/** By ONNX's number, from 1. */
const TYPES: readonly Tensor.Type[] = [
  'float32',
  'uint8',
  'int8',
  'uint16',
  'int16',
  'int32',
  'int64',
  'string',
  'bool',
  'float16',
  'float64',
  'uint32',
  'uint64',
];

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !isTensor(value);

function metadata({ name, typeNumber, sizes = [], sizeNames }: Port): Ort.TensorValueMetadata {
  const shape = sizes.map((size, axis) => (size < 0 ? sizeNames[axis] : size));
  return { name, isTensor: true, type: TYPES[typeNumber - 1], shape };
}

function outputMetadata(port: Port): Ort.ValueMetadata {
  return port.typeNumber === 0 ? { name: port.name, isTensor: false } : metadata(port);
}

function checkShape({ name, shape }: Ort.TensorValueMetadata, { dims }: Tensor): void {
  const fits =
    dims.length === shape.length &&
    shape.every((size, axis) => typeof size === 'string' || size === dims[axis]);
  if (!fits && shape.length > 0) {
    throw tenonError(
      'ERR_TENON_SHAPE',
      `input '${name}' must have shape [${shape.map((size) => (size === '' ? '?' : size))}], not [${dims}]`,
    );
  }
}

/** onnxruntime-node's `InferenceSession`, with hooks and edits. */
export class InferenceSession implements Ort {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Ort.ValueMetadata[];
  readonly outputMetadata: readonly Ort.ValueMetadata[];
  /** Copies, which the caller cannot change. */
  readonly #inputs: Ort.TensorValueMetadata[];
  readonly #outputs: string[];
  readonly #runner: Runner<Tensor>;
  readonly #residency = new Residency();

  protected constructor(model: NativeModel) {
    this.#runner = new Runner(model, { ...onnxDialect, keeper: (feeds) => this.#residency.forRun(feeds) });
    const { inputs, outputs } = this.#runner.signature;
    this.inputNames = inputs.map(({ name }) => name);
    this.outputNames = outputs.map(({ name }) => name);
    this.inputMetadata = inputs.map(metadata);
    this.outputMetadata = outputs.map(outputMetadata);
    this.#inputs = inputs.map(metadata);
    this.#outputs = [...this.outputNames];
  }

  static create(
    model: string | URL | Uint8Array | ArrayBufferLike,
    options?: Ort.SessionOptions,
  ): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: Ort.SessionOptions,
  ): Promise<InferenceSession>;
  static async create(source: unknown, ...rest: unknown[]): Promise<InferenceSession> {
    return new InferenceSession(await withoutPasswords(() => load(source, rest)));
  }

  /** Runs off the event loop, on copies of the feeds. Any value of the graph can be fed or fetched. */
  run(feeds: Ort.FeedsType, options?: Ort.RunOptions & RunOptions): Promise<Ort.ReturnType>;
  run(
    feeds: Ort.FeedsType,
    fetches: Ort.FetchesType | undefined,
    options?: Ort.RunOptions & RunOptions,
  ): Promise<Ort.ReturnType>;
  async run(feeds: Ort.FeedsType, second?: unknown, third?: unknown): Promise<Ort.ReturnType> {
    const runner = this.#live();
    const targets = this.#targets(second);
    const options = (targets ? third : (second ?? third)) as (Ort.RunOptions & RunOptions) | undefined;
    const cancellation = new Cancellation(options, options ? () => Boolean(options.terminate) : undefined);
    const names = targets ? [...targets.keys()] : this.#outputs;
    const fillings = (results: Tensor[]) =>
      names.flatMap((name, at) => {
        const target = targets?.get(name);
        return target ? { name, target, result: results[at] } : [];
      });
    const deliver = targets && ((results: Tensor[]) => fillAll(fillings(results)));
    const results = await runner.runAsync(this.#feeds(feeds), names, cancellation, deliver);
    for (const [at, name] of names.entries()) this.#residency.noteOutput(results[at], name);
    return Object.fromEntries(names.map((name, at) => [name, targets?.get(name) ?? results[at]]));
  }

  /** Frees the weights. Runs in progress go on to their end. */
  async release(): Promise<void> {
    this.#live().dispose();
  }

  /** Every node that an output needs, with functions inlined. */
  get nodes(): readonly ModelNode[] {
    return this.#live().nodes;
  }

  /** Calls `hook` with each output of a node, or of all nodes of an op type. Returns what removes it. */
  intercept(nameOrOpType: string, hook: Hook<Tensor>): () => void {
    return this.#live().intercept(nameOrOpType, hook);
  }

  /** Makes a node read one of its inputs from `source`. An edit that is refused changes nothing. */
  rewire(node: string, inputIndex: number, source: string): void {
    this.#live().rewire(node, inputIndex, source);
  }

  /** Does nothing, as in onnxruntime-node without `enableProfiling`. */
  startProfiling(): void {}

  endProfiling(): void {}

  #live(): Runner<Tensor> {
    if (this.#runner.isDisposed) throw tenonError('ERR_TENON_INVALID_HANDLE', 'Session already disposed.');
    return this.#runner;
  }

  /** The values that the second argument of `run` asks for, unless it is the options. */
  #targets(fetches: unknown): Map<string, Tensor | null> | undefined {
    if (fetches == null) return undefined;
    if (Array.isArray(fetches) && fetches.length > 0) return new Map(fetches.map((name) => [name, null]));
    if (!isRecord(fetches))
      throw invalid(
        `'fetches' must be an array of names, or an object of them, not ${inspect(fetches, { depth: 0 })}`,
      );
    const wanted = Object.entries(fetches).filter(
      ([name, value]) =>
        isTensor(value) || (value === null && name !== 'signal' && this.#runner.hasValue(name)),
    );
    return wanted.length > 0 ? new Map(wanted as [string, Tensor | null][]) : undefined;
  }

  /** As in onnxruntime-node, a feed that the model has no use for is passed over. */
  #feeds(feeds: Ort.FeedsType): Feeds<Tensor> {
    if (!isRecord(feeds)) throw invalid("'feeds' must be an object that maps input names to tensors");
    const isGiven = (name: string) => Object.hasOwn(feeds, name) && feeds[name] !== undefined;
    const given: Feeds<Tensor> = [];
    const inputs = this.#inputs.filter(({ name }) => isGiven(name));
    // Most runs feed all inputs and nothing else.
    const isUsual = inputs.length === this.#inputs.length && inputs.length === Object.keys(feeds).length;
    const inner = isUsual ? [] : this.#innerFeeds(feeds, isGiven);
    for (const input of inputs) {
      checkShape(input, expectTensor(feeds[input.name], input.name));
      given.push([input.name, feeds[input.name]]);
    }
    for (const name of inner) given.push([name, feeds[name]]);
    return given;
  }

  /** The names of the feeds that are values inside the graph. */
  #innerFeeds(feeds: Ort.FeedsType, isGiven: (name: string) => boolean): string[] {
    const others = Object.keys(feeds).filter((name) => isGiven(name) && !this.inputNames.includes(name));
    const missing = this.inputNames.find((name) => !isGiven(name));
    // Streaming loops pass their last outputs along with all the inputs.
    const isLeftOver = (name: string) => missing === undefined && this.outputNames.includes(name);
    const inner = others.filter((name) => this.#runner.hasValue(name) && !isLeftOver(name));
    // A feed inside the graph may make an input needless, which the run itself finds out.
    if (missing !== undefined && (inner.length === 0 || inner.length < others.length)) {
      const unknown = others
        .filter((name) => !inner.includes(name))
        .map((name) => ` The model has no input '${name}'.`);
      throw invalid(`input '${missing}' is missing in 'feeds'.${unknown.join('')}`);
    }
    return inner;
  }
}

export declare namespace InferenceSession {
  type FeedsType = Ort.FeedsType;
  type FetchesType = Ort.FetchesType;
  type OnnxValueMapType = Ort.OnnxValueMapType;
  type ReturnType = Ort.ReturnType;
  type RunOptions = Ort.RunOptions & { signal?: AbortSignal };
  type SessionOptions = Ort.SessionOptions;
  type TensorValueMetadata = Ort.TensorValueMetadata;
  type ValueMetadata = Ort.ValueMetadata;
}
