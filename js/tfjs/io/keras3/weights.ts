// Finds which weight of the file is which. Exporters write `model/dense/kernel`, `dense/kernel:0` or `kernel`.

import type { io } from '@tensorflow/tfjs';
import { tenonError } from '../../../core/errors';
import type { Slot } from './types';

export function renameWeights(specs: io.WeightsManifestEntry[], slots: Slot[]): io.WeightsManifestEntry[] {
  const known = new Set(slots.flatMap(({ owners }) => owners));
  const free = new Set(slots);
  return specs.map((spec) => {
    if (spec.group === 'optimizer') return spec;
    const parts = spec.name.replace(/:\d+$/, '').split('/');
    const name = parts.pop() as string;
    // The cell inside a recurrent layer has the same name in all of them.
    if (parts.length > 1 && /_cell$/.test(parts.at(-1) as string)) parts.pop();
    const owners = parts.filter((part) => known.has(part));
    // Where a name leaves a choice, weights come in the order of their layers.
    let [best, bestScore]: [Slot | undefined, number] = [undefined, -1];
    for (const slot of free) {
      if (!slot.names.includes(name) && slot.names.length > 0) continue;
      if (owners.length > 0 && !slot.owners.includes(owners[owners.length - 1])) continue;
      const score = owners.filter((owner) => slot.owners.includes(owner)).length;
      if (score > bestScore) [best, bestScore] = [slot, score];
    }
    if (!best)
      throw tenonError('ERR_TENON_MODEL', `The Keras 3 model has no layer for the weight '${spec.name}'.`);
    // A slot without names takes all the weights of a layer that the program has registered.
    if (best.names.length === 0) return { ...spec, name: `${best.target}/${name}` };
    free.delete(best);
    return { ...spec, name: best.target };
  });
}
