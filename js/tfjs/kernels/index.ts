import * as tf from '@tensorflow/tfjs';
import { standIns } from '../../core/stand_ins';
import { BACKEND_NAME, type TenonBackend } from '../backend';
import { withComplex } from './complex';
import { convolutionKernels } from './convolution';
import { elementwiseKernels } from './elementwise';
import { imageKernels } from './image';
import { movementKernels } from './movement';
import { reductionKernels } from './reduction';
import { withStrings } from './strings';
import { family, type Inputs, type Kernel, type Kernels } from './types';

const RARE = `Draw RaggedGather RaggedRange RaggedTensorToTensor SparseFillEmptyRows SparseReshape SparseSegmentMean
  SparseSegmentSum SparseToDense StaticRegexReplace StringNGrams StringSplit StringToHashBucketFast`;
const rareKernel = standIns<typeof import('./rare')>(() => require('./rare'))('rareKernel');

const kernels: Kernels = withComplex({
  ...elementwiseKernels,
  ...movementKernels,
  ...reductionKernels,
  ...convolutionKernels,
  ...imageKernels,
  ...family(
    RARE.split(/\s+/),
    (name) => (backend, inputs, attrs) => rareKernel(name)(backend, inputs, attrs),
  ),
});

export const NATIVE_KERNELS: readonly string[] = Object.keys(kernels).sort();

/** The kernels that are left to TF.js's JavaScript CPU backend. */
export const BRIDGED_KERNELS: readonly string[] = [];

export function kernelNamed(name: string): Kernel {
  return withStrings(name, kernels[name]);
}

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
  for (const name of NATIVE_KERNELS) register(name, kernelNamed(name));
}
