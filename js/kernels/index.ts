import * as tf from '@tensorflow/tfjs';
import { BACKEND_NAME, type TenonBackend } from '../backend';
import { bridge } from './bridge';
import { withComplex } from './complex';
import { convolutionKernels } from './convolution';
import { elementwiseKernels } from './elementwise';
import { imageKernels } from './image';
import { movementKernels } from './movement';
import { reductionKernels } from './reduction';
import { withStrings } from './strings';
import type { Inputs, Kernel, Kernels } from './types';

const kernels: Kernels = withComplex({
  ...elementwiseKernels,
  ...movementKernels,
  ...reductionKernels,
  ...convolutionKernels,
  ...imageKernels,
});

export const NATIVE_KERNELS: readonly string[] = Object.keys(kernels).sort();

/** The rest of what the CPU backend has, unless TF.js is too old. Asking it for its list takes milliseconds. */
export const BRIDGED_KERNELS: readonly string[] = [
  'Draw',
  'RaggedGather',
  'RaggedRange',
  'RaggedTensorToTensor',
  'SparseFillEmptyRows',
  'SparseReshape',
  'SparseSegmentMean',
  'SparseSegmentSum',
  'SparseToDense',
  'StaticRegexReplace',
  'StringNGrams',
  'StringSplit',
  'StringToHashBucketFast',
].filter((name) => tf.getKernel(name, 'cpu'));

function register(kernelName: string, kernel: Kernel): void {
  const kernelFunc: tf.KernelFunc = ({ backend, inputs, attrs }) => {
    try {
      return (backend as TenonBackend).runKernel(kernel, inputs as Inputs, attrs as never);
    } catch (error) {
      // The checks that TF.js lends its backends throw plain errors.
      if (error instanceof Error && !('code' in error))
        Object.assign(error, { code: 'ERR_TENON_INVALID_ARGUMENT' });
      throw error;
    }
  };
  tf.registerKernel({ kernelName, backendName: BACKEND_NAME, kernelFunc });
}

export function registerKernels(): void {
  for (const name of NATIVE_KERNELS) register(name, withStrings(name, kernels[name]));
  for (const name of BRIDGED_KERNELS) register(name, bridge(name));
}
