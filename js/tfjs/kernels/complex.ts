// Complex forms of kernels that are native only for real numbers, built from their real and imaginary parts.

import type { TensorInfo } from '@tensorflow/tfjs';
import type { TenonBackend } from '../backend';
import type { Inputs, Kernel, Kernels } from './types';

/** `real` runs the same kernel on real tensors. */
type Form = (backend: TenonBackend, inputs: Inputs, real: (inputs: Inputs) => TensorInfo) => TensorInfo;

function partsOf(backend: TenonBackend, x: TensorInfo): TensorInfo[] {
  return [backend.op('Real', x), backend.op('Imag', x)];
}

const linear: Form = (backend, { x }, real) => {
  const [re, im] = partsOf(backend, x).map((part) => real({ x: part }));
  return backend.op('Complex', re, im);
};

const comparison =
  (join: 'And' | 'Or'): Form =>
  (backend, { a, b }, real) => {
    const others = partsOf(backend, b);
    const [re, im] = partsOf(backend, a).map((part, index) => real({ a: part, b: others[index] }));
    return backend.op(join, re, im);
  };

const product: Form = (backend, { a, b }, real) => {
  const others = partsOf(backend, b);
  const [[rr, ri], [ir, ii]] = partsOf(backend, a).map((a) => others.map((b) => real({ a, b })));
  return backend.op('Complex', backend.op('Sub', rr, ii), backend.op('Add', ri, ir));
};

const FORMS: Record<string, Form> = {
  BatchMatMul: product,
  Cumsum: linear,
  Equal: comparison('And'),
  Mean: linear,
  NotEqual: comparison('Or'),
  Sum: linear,
};

export function withComplex(kernels: Kernels): Kernels {
  const extended = Object.entries(FORMS).map(([name, form]): [string, Kernel] => {
    const kernel = kernels[name];
    return [
      name,
      (backend, inputs, attrs) =>
        (inputs.x ?? inputs.a).dtype === 'complex64'
          ? form(backend, inputs, (parts) => kernel(backend, parts, attrs) as TensorInfo)
          : kernel(backend, inputs, attrs),
    ];
  });
  return { ...kernels, ...Object.fromEntries(extended) };
}
