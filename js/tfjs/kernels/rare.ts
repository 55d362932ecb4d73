// The kernels that few programs call. They load at their first use.

import { draw } from './draw';
import { raggedKernels } from './ragged';
import { sparseKernels } from './sparse';
import { textKernels } from './text';
import type { Kernel, Kernels } from './types';

const kernels: Kernels = { Draw: draw, ...raggedKernels, ...sparseKernels, ...textKernels };

export function rareKernel(name: string): Kernel {
  return kernels[name];
}
