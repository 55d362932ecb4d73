// Runs a kernel on a private instance of TF.js's JavaScript CPU backend, on copies of its inputs.

import * as tf from '@tensorflow/tfjs';
import { withoutInt64 } from '../backend';
import type { Kernel } from './types';

// Taken now, in case the application removes the CPU backend.
const createCpuBackend = tf.findBackendFactory('cpu') as () => tf.KernelBackend;

type Nested = tf.TensorInfo | undefined | Nested[] | { [name: string]: Nested };

function mapTensors<T extends Nested>(nested: T, convert: (tensor: tf.TensorInfo) => tf.TensorInfo): T {
  if (nested == null) return nested;
  if (Array.isArray(nested)) return nested.map((item) => mapTensors(item, convert)) as T;
  if ('dataId' in nested) return convert(nested as tf.TensorInfo) as T;
  return Object.fromEntries(
    Object.entries(nested).map(([name, item]) => [name, mapTensors(item, convert)]),
  ) as T;
}

export function bridge(name: string): Kernel {
  const kernel = tf.getKernel(name, 'cpu');
  return (backend, inputs, attrs) => {
    // Its storage is a weak map, so all of it goes with the instance. Its first use would print an advert.
    const cpu = Object.assign(createCpuBackend(), { firstUse: false });
    const copies = mapTensors(inputs, ({ dataId, shape, dtype }) => ({
      // The CPU backend has no int64, which SavedModels give as indices.
      dataId: cpu.write(withoutInt64(backend.readSync(dataId)), shape, dtype),
      shape,
      dtype,
    }));
    const outputs = kernel.kernelFunc({ inputs: copies, backend: cpu, attrs });
    return mapTensors(outputs, ({ dataId, shape, dtype }) =>
      backend.tensor(cpu.readSync(dataId), shape, dtype),
    );
  };
}
