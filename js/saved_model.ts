// tfjs-node's SavedModel API. Tenon cannot read that format, so whatever needs a model's files rejects.

import type {
  InferenceModel,
  MetaGraph,
  ModelPredictConfig,
  ModelTensorInfo,
  NamedTensorMap,
  SignatureDefEntry,
  Tensor,
} from '@tensorflow/tfjs';
import { type TenonError, tenonError } from './errors';

type Tensors = Tensor | Tensor[] | NamedTensorMap;

/** The type of a loaded SavedModel. There are no instances. */
export abstract class TFSavedModel implements InferenceModel {
  abstract readonly inputs: ModelTensorInfo[];
  abstract readonly outputs: ModelTensorInfo[];
  abstract readonly outputNodeNames: Record<string, string>;
  abstract predict(inputs: Tensors, config?: ModelPredictConfig): Tensors;
  abstract execute(inputs: Tensors, outputs: string | string[]): Tensor | Tensor[];
  abstract dispose(): void;
}

/** Rejects with `ERR_TENON_UNSUPPORTED`. */
export async function loadSavedModel(
  path: string,
  _tags?: string[],
  _signature?: string,
): Promise<TFSavedModel> {
  throw unsupported(path);
}

/** Rejects with `ERR_TENON_UNSUPPORTED`. */
export async function getMetaGraphsFromSavedModel(path: string): Promise<MetaGraph[]> {
  throw unsupported(path);
}

/** Rejects with `ERR_TENON_UNSUPPORTED`. */
export async function readSavedModelProto(path: string): Promise<unknown> {
  throw unsupported(path);
}

/** How many SavedModels are loaded: none can be. */
export function getNumOfSavedModels(): number {
  return 0;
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

function unsupported(path: string): TenonError {
  const remedy = 'Convert it with tensorflowjs_converter, and load the result with tf.loadGraphModel';
  return tenonError('ERR_TENON_UNSUPPORTED', `Tenon cannot load the SavedModel in ${path}. ${remedy}.`);
}
