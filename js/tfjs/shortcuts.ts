// Two parts of TF.js that take a tenth of some programs' time, replaced by quicker ones that do the same.

import * as tf from '@tensorflow/tfjs';

type Records = ReturnType<typeof tf.engine>['state']['tensorInfo'];
type TensorRecord = NonNullable<ReturnType<Records['get']>>;

/**
 * A data id with room for TF.js's record of it. The engine keeps those in a WeakMap, which is slow with keys that
 * come and go so quickly, and slows the garbage collector too.
 */
export class OwnDataId {
  #record: TensorRecord | undefined;

  /** `others` goes on serving the ids of other backends. */
  static records(others: Records): Records {
    const isOwn = (id: unknown): id is OwnDataId => typeof id === 'object' && id !== null && #record in id;
    return {
      [Symbol.toStringTag]: 'WeakMap',
      get: (id) => (isOwn(id) ? id.#record : others.get(id)),
      has: (id) => (isOwn(id) ? id.#record !== undefined : others.has(id)),
      set(id, record) {
        if (isOwn(id)) id.#record = record;
        else others.set(id, record);
        return this;
      },
      delete(id) {
        if (!isOwn(id)) return others.delete(id);
        const had = id.#record !== undefined;
        id.#record = undefined;
        return had;
      },
    };
  }
}

/** TF.js grows each row from nothing, and works out the shape again for each. */
function nest(tensor: tf.Tensor, values: tf.TypedArray): unknown {
  const { shape, dtype, size } = tensor;
  if (shape.length < 2 || size === 0 || size !== values.length) {
    return tf.util.toNestedArray(shape, values, dtype === 'complex64');
  }
  const last = shape.length - 1;
  let next = 0;
  function row(): unknown[] {
    const items = new Array(shape[last]);
    for (let at = 0; at < items.length; at++) items[at] = values[next++];
    return items;
  }
  function rows(axis: number): unknown[] {
    const items = new Array(shape[axis]);
    for (let at = 0; at < items.length; at++) items[at] = axis + 1 === last ? row() : rows(axis + 1);
    return items;
  }
  return rows(0);
}

export function installShortcuts(): void {
  const { state } = tf.engine();
  state.tensorInfo = OwnDataId.records(state.tensorInfo);
  Object.assign(tf.Tensor.prototype, {
    arraySync(this: tf.Tensor): unknown {
      return nest(this, this.dataSync());
    },
    async array(this: tf.Tensor): Promise<unknown> {
      return nest(this, await this.data());
    },
  });
}
