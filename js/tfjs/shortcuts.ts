// Parts of TF.js that take a tenth of some programs' time, replaced by quicker ones that do the same.

import * as tf from '@tensorflow/tfjs';
import { BACKEND_NAME } from './backend';
import { OwnDataId } from './data_ids';
import { NATIVE_KERNELS } from './kernels/index';

/** TF.js grows each row from nothing, and works out the shape again for each. */
function nest(tensor: tf.Tensor, values: tf.TypedArray): unknown {
  const { shape, dtype, size } = tensor;
  if (shape.length < 2 || size === 0 || size !== values.length) {
    return tf.util.toNestedArray(shape, values, dtype === 'complex64');
  }
  return rowsAt(values, shape, 0, 0, size);
}

function rowAt(values: tf.TypedArray, start: number, length: number): unknown[] {
  // A detector's thousands of boxes. V8 makes a literal in one step.
  if (length === 4) return [values[start], values[start + 1], values[start + 2], values[start + 3]];
  const items = new Array(length);
  for (let at = 0; at < length; at++) items[at] = values[start + at];
  return items;
}

/** Nests `size` values from `start` on, by the axes from `axis` on. */
function rowsAt(
  values: tf.TypedArray,
  shape: number[],
  axis: number,
  start: number,
  size: number,
): unknown[] {
  const items = new Array(shape[axis]);
  const step = size / items.length;
  const holdsRows = axis + 2 === shape.length;
  for (let at = 0; at < items.length; at++) {
    const first = start + at * step;
    items[at] = holdsRows ? rowAt(values, first, step) : rowsAt(values, shape, axis + 1, first, step);
  }
  return items;
}

type KernelRegistry = Map<string, tf.KernelConfig>;

/**
 * For each op, TF.js spells out the kernel's key twice, and makes half a dozen closures for gradients, profiles and
 * checks. This goes straight to the kernel when none of those is on.
 */
function callKernelsDirectly(): void {
  const globals = globalThis as { _tfGlobals?: Map<string, KernelRegistry> };
  const registry = globals._tfGlobals?.get('kernelRegistry');
  const engine = tf.engine();
  // A tracer that wraps these must go on seeing every call.
  if (Object.hasOwn(engine, 'runKernel')) return;
  const methods = engine as unknown as { runKernelFunc: unknown };
  const original: typeof engine = Object.getPrototypeOf(engine);
  const [runKernel, runKernelFunc] = [original.runKernel, methods.runKernelFunc];
  // Keys and not kernels, since a program may register its own at any time.
  const keys = new Map(NATIVE_KERNELS.map((name) => [name, `${BACKEND_NAME}_${name}`]));
  const tensorOf = (output: tf.TensorInfo): tf.Tensor =>
    (output as tf.Tensor).rank != null ? (output as tf.Tensor) : engine.makeTensorFromTensorInfo(output);

  engine.runKernel = <T>(name: string, inputs: tf.NamedTensorMap, attrs?: tf.NamedAttrMap): T => {
    const { state, ENV } = engine;
    const isPlain =
      engine.backendName === BACKEND_NAME &&
      original.runKernel === runKernel &&
      methods.runKernelFunc === runKernelFunc &&
      state.gradientDepth === 0 &&
      !state.profiling &&
      !ENV.getBool('DEBUG') &&
      !ENV.getBool('IS_TEST');
    const kernel = isPlain ? registry?.get(keys.get(name) ?? '') : undefined;
    if (kernel === undefined) return original.runKernel.call(engine, name, inputs, attrs) as T;
    state.kernelDepth++;
    try {
      const outputs = kernel.kernelFunc({ inputs, attrs, backend: engine.backend });
      return (Array.isArray(outputs) ? outputs.map(tensorOf) : tensorOf(outputs)) as T;
    } finally {
      state.kernelDepth--;
    }
  };
}

/** Each op has a scope, which mostly holds just its result. TF.js builds two sets and two lists to find that out. */
function endOpScopesDirectly(): void {
  const engine = tf.engine();
  if (Object.hasOwn(engine, 'endScope')) return;
  const original: typeof engine = Object.getPrototypeOf(engine);
  const { endScope } = original;
  const methods = engine as unknown as { track(tensor: tf.Tensor): void };

  engine.endScope = (result?: tf.TensorContainer): void => {
    const { state } = engine;
    const { activeScope: scope, scopeStack: scopes } = state;
    const tensor = scope?.track.length === 1 ? scope.track[0] : undefined;
    if (tensor === undefined || tensor !== result || original.endScope !== endScope) {
      original.endScope.call(engine, result);
      return;
    }
    scopes.pop();
    state.activeScope = scopes.length > 0 ? scopes[scopes.length - 1] : (null as never);
    if (!tensor.kept && tensor.scopeId === scope.id) methods.track(tensor);
  };
}

export function installShortcuts(): void {
  const { state } = tf.engine();
  state.tensorInfo = OwnDataId.records(state.tensorInfo);
  callKernelsDirectly();
  endOpScopesDirectly();
  Object.assign(tf.Tensor.prototype, {
    arraySync(this: tf.Tensor): unknown {
      return nest(this, this.dataSync());
    },
    async array(this: tf.Tensor): Promise<unknown> {
      return nest(this, await this.data());
    },
  });
}
