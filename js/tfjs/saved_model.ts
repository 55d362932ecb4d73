// tfjs-node's SavedModel API, with hooks and edits.

import { resolve } from 'node:path';
import { inspect } from 'node:util';
import type {
  InferenceModel,
  MetaGraph,
  ModelPredictConfig,
  ModelTensorInfo,
  NamedTensorMap,
  SignatureDefEntry,
  Tensor,
} from '@tensorflow/tfjs';
import * as tf from '@tensorflow/tfjs';
import { invalid, tenonError, withoutPasswords } from '../core/errors';
import { runJob } from '../core/jobs';
import { Cancellation } from '../core/model/cancellation';
import type { ModelNode, NativeModel, Port } from '../core/model/native';
import { expectString, type Feeds, type Hook, Runner, type RunOptions } from '../core/model/runner';
import { runtime } from '../core/runtime';
import { isInScope } from './backend';
import { metaGraph, tensorInfo } from './model/meta_graph';
import { tfjsDialect } from './model/tfjs_dialect';
import { currentBackend } from './register';

type Tensors = Tensor | Tensor[] | NamedTensorMap;

/** How many models are loaded from each folder and set of tags. */
const loaded = new Map<string, number>();

const isMap = (inputs: Tensors): inputs is NamedTensorMap =>
  !(inputs instanceof tf.Tensor || Array.isArray(inputs));
const nameFor = (ports: Port[], key: string): string => ports.find((port) => port.key === key)?.name ?? key;
const nodeInfo = (port: Port): ModelTensorInfo => tensorInfo({ ...port, name: port.name.replace(/:0$/, '') });

export class TFSavedModel implements InferenceModel {
  readonly inputs: ModelTensorInfo[];
  readonly outputs: ModelTensorInfo[];
  /** The value in the graph for each of the signature's output keys. */
  readonly outputNodeNames: Record<string, string>;
  readonly #runner: Runner<Tensor>;
  readonly #origin: string;

  /** @internal */
  constructor(model: NativeModel, origin: string) {
    this.#runner = new Runner(model, tfjsDialect);
    this.#origin = origin;
    const { inputs, outputs } = this.#runner.signature;
    this.inputs = inputs.map(nodeInfo);
    this.outputs = outputs.map(nodeInfo);
    this.outputNodeNames = Object.fromEntries(outputs.map(({ key, name }) => [key, name]));
    loaded.set(origin, (loaded.get(origin) ?? 0) + 1);
  }

  /** A tensor gives a tensor, or an array if there are several outputs. An array gives an array, and a map a map. */
  predict(inputs: Tensors, _config?: ModelPredictConfig): Tensors {
    return this.#shaped(inputs, this.#live().run(this.#signatureFeeds(inputs), this.#outputNames()));
  }

  /** `predict`, off the event loop. The inputs may be disposed as soon as it returns its promise. */
  async predictAsync(inputs: Tensors, options?: RunOptions): Promise<Tensors> {
    return this.#shaped(
      inputs,
      await this.#live().runAsync(
        this.#signatureFeeds(inputs),
        this.#outputNames(),
        new Cancellation(options),
      ),
    );
  }

  /** Computes any values from any others, each named by its signature key or as `node` or `node:output`. */
  execute(inputs: Tensors, outputs?: string | string[]): Tensor | Tensor[] {
    const results = this.#live().run(this.#feeds(inputs), this.#outputNames(outputs));
    return Array.isArray(outputs) || results.length > 1 ? results : results[0];
  }

  async executeAsync(
    inputs: Tensors,
    outputs?: string | string[],
    options?: RunOptions,
  ): Promise<Tensor | Tensor[]> {
    const results = await this.#live().runAsync(
      this.#feeds(inputs),
      this.#outputNames(outputs),
      new Cancellation(options),
    );
    return Array.isArray(outputs) || results.length > 1 ? results : results[0];
  }

  /** Every node that the signature reaches, with functions inlined. */
  get nodes(): readonly ModelNode[] {
    return this.#live().nodes;
  }

  /** Calls `hook`, inside a `tidy`, with each output of a node or of all nodes of an op type. Returns what removes it. */
  intercept(nameOrOpType: string, hook: Hook<Tensor>): () => void {
    return this.#live().intercept(nameOrOpType, hook);
  }

  /** Makes a node read one of its inputs from `source`. An edit that is refused changes nothing. */
  rewire(node: string, inputIndex: number, source: string): void {
    const runner = this.#live();
    runner.rewire(
      node,
      inputIndex,
      runner.hasValue(expectString(source, 'The source')) ? source : nameFor(runner.signature.inputs, source),
    );
  }

  dispose(): void {
    if (this.#runner.isDisposed)
      throw tenonError('ERR_TENON_INVALID_HANDLE', 'This SavedModel has already been deleted.');
    this.#runner.dispose();
    const left = (loaded.get(this.#origin) ?? 1) - 1;
    if (left > 0) loaded.set(this.#origin, left);
    else loaded.delete(this.#origin);
  }

  #live(): Runner<Tensor> {
    if (this.#runner.isDisposed)
      throw tenonError('ERR_TENON_INVALID_HANDLE', 'The TFSavedModel has already been deleted!');
    return this.#runner;
  }

  #outputNames(wanted?: string | string[]): string[] {
    const { outputs } = this.#runner.signature;
    return wanted == null
      ? outputs.map(({ name }) => name)
      : [wanted].flat().map((key) => nameFor(outputs, key));
  }

  #feeds(inputs: Tensors): Feeds<Tensor> {
    const ports = this.#runner.signature.inputs;
    if (typeof inputs !== 'object' || inputs === null)
      throw invalid(`Expected a tensor, an array or a map of them, not ${inspect(inputs)}`);
    if (isMap(inputs))
      return Object.keys(inputs)
        .sort()
        .map((key) => [nameFor(ports, key), inputs[key]]);
    const tensors = [inputs].flat();
    if (tensors.length !== ports.length) {
      throw invalid(
        `Length of input op names (${ports.length}) does not match the length of input tensors (${tensors.length}).`,
      );
    }
    return ports.map(({ name }, at) => [name, tensors[at]]);
  }

  #signatureFeeds(inputs: Tensors): Feeds<Tensor> {
    const feeds = this.#feeds(inputs);
    const keys = this.#runner.signature.inputs.map(({ key }) => key);
    if (isMap(inputs) && !(feeds.length === keys.length && keys.every((key) => Object.hasOwn(inputs, key)))) {
      throw invalid(
        `The model signatureDef input names are ${keys}, however the provided input names are ${Object.keys(inputs)}.`,
      );
    }
    return feeds;
  }

  #shaped(inputs: Tensors, results: Tensor[]): Tensors {
    if (isMap(inputs))
      return Object.fromEntries(this.#runner.signature.outputs.map(({ key }, at) => [key, results[at]]));
    return Array.isArray(inputs) || results.length > 1 ? results : results[0];
  }
}

export async function loadSavedModel(
  path: string,
  tags: string[] = ['serve'],
  signature = 'serving_default',
): Promise<TFSavedModel> {
  currentBackend();
  if (!Array.isArray(tags)) throw invalid(`The tags must be an array, not ${inspect(tags)}`);
  const names = tags.map((tag) => expectString(tag, 'A tag'));
  const origin = JSON.stringify([resolve(expectString(path, 'The path')), names.toSorted()]);
  const job = runtime.session.beginSavedModel(path, names, expectString(signature, 'The signature'));
  await runJob(job, isInScope());
  return new TFSavedModel(await withoutPasswords(async () => runtime.session.finishLoad(job)), origin);
}

export async function getMetaGraphsFromSavedModel(path: string): Promise<MetaGraph[]> {
  const job = runtime.session.beginMetaGraphs(expectString(path, 'The path'));
  await runJob(job, isInScope());
  return withoutPasswords(async () => runtime.session.finishMetaGraphs(job).map(metaGraph));
}

/** Rejects: tfjs-node gives its protobuf library's own objects here. */
export async function readSavedModelProto(_path: string): Promise<unknown> {
  throw tenonError(
    'ERR_TENON_UNSUPPORTED',
    'Tenon has no protobuf objects. Use getMetaGraphsFromSavedModel or model.nodes.',
  );
}

/** Models from one folder with the same tags count once, and share their variables. */
export function getNumOfSavedModels(): number {
  return loaded.size;
}

/** The named signature of the meta graph that has exactly these tags, in any order. */
export function getSignatureDefEntryFromMetaGraphInfo(
  metaGraphs: MetaGraph[],
  tags: string[],
  signature: string,
): SignatureDefEntry {
  const keyOf = (names: string[]) => JSON.stringify(names.toSorted());
  const metaGraph = metaGraphs.find((candidate) => keyOf(candidate.tags) === keyOf(tags));
  if (!metaGraph) throw tenonError('ERR_TENON_MODEL', `The SavedModel does not have tags: ${tags}`);
  if (!Object.hasOwn(metaGraph.signatureDefs, signature)) {
    throw tenonError('ERR_TENON_MODEL', `The SavedModel does not have signature: ${signature}`);
  }
  return metaGraph.signatureDefs[signature];
}

export function getEnumKeyFromValue(enumeration: Record<string, unknown>, value: number): string | undefined {
  return Object.keys(enumeration).find((key) => enumeration[key] === value);
}
