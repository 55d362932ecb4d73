import * as tf from '@tensorflow/tfjs';
import type { FieldsOf } from '../../core/arguments';
import { choice } from '../../core/frame';
import { packResize, packSuppression } from '../../core/protocol';
import type { TenonBackend } from '../backend';
import { fill } from './elementwise';
import { type Inputs, type Kernel, type Kernels, whole } from './types';

function resizeRule(
  bilinear: boolean,
  { alignCorners, halfPixelCenters }: tf.ResizeBilinearAttrs,
): FieldsOf<'Resize'> {
  return packResize({
    interpolate: bilinear,
    alignCorners: Boolean(alignCorners),
    halfPixelCenters: Boolean(halfPixelCenters),
  });
}

const resize =
  (bilinear: boolean): Kernel<tf.ResizeBilinearAttrs> =>
  (backend, { images }, attrs) =>
    backend.op('Resize', images, attrs.size, resizeRule(bilinear, attrs));

const resizeGradient =
  (bilinear: boolean): Kernel<tf.ResizeBilinearGradAttrs> =>
  (backend, { images, dy }, attrs) =>
    backend.op('ResizeGrad', images, dy, resizeRule(bilinear, attrs));

/** The indices and the scores of the boxes that remain. */
function suppress(
  backend: TenonBackend,
  { boxes, scores }: Inputs,
  attrs: tf.NonMaxSuppressionV3Attrs & { softNmsSigma?: number },
): tf.TensorInfo[] {
  const maxBoxes = Math.max(0, whole(Math.min(attrs.maxOutputSize, scores.shape[0])));
  const rule = packSuppression({
    maxBoxes,
    maxOverlap: attrs.iouThreshold,
    minScore: attrs.scoreThreshold,
    sigma: attrs.softNmsSigma ?? 0,
  });
  return backend.pair('NonMaxSuppression', boxes, scores, rule);
}

export const imageKernels: Kernels = {
  ResizeBilinear: resize(true),
  ResizeNearestNeighbor: resize(false),
  ResizeBilinearGrad: resizeGradient(true),
  ResizeNearestNeighborGrad: resizeGradient(false),
  CropAndResize: (
    backend,
    { image, boxes, boxInd },
    { cropSize, method, extrapolationValue }: tf.CropAndResizeAttrs,
  ) =>
    backend.op(
      'CropAndResize',
      [image, boxes, boxInd],
      cropSize,
      method !== 'nearest',
      extrapolationValue ?? 0,
    ),
  Transform: (
    backend,
    { image, transforms },
    { outputShape, interpolation, fillMode, fillValue }: tf.TransformAttrs,
  ) => {
    const size = outputShape ?? (image.shape.slice(1, 3) as [number, number]);
    const bilinear = interpolation === 'bilinear';
    const border = choice('Border', fillMode);
    return backend.op('Transform', [image, transforms], size, bilinear, border, fillValue);
  },
  RotateWithOffset: (backend, { image }, { radians, center, fillValue }: tf.RotateWithOffsetAttrs) => {
    const pivot = tf.backend_util.getImageCenter(center, image.shape[1], image.shape[2]);
    return backend.op('Rotate', image, radians, pivot, [fillValue].flat());
  },

  NonMaxSuppressionV3: (backend, inputs, attrs: tf.NonMaxSuppressionV3Attrs) =>
    suppress(backend, inputs, attrs)[0],
  NonMaxSuppressionV4: (backend, inputs, attrs: tf.NonMaxSuppressionV4Attrs) => {
    const [indices] = suppress(backend, inputs, attrs);
    const [count] = indices.shape;
    const missing = attrs.padToMaxOutputSize ? whole(attrs.maxOutputSize) - count : 0;
    return [backend.op('Pad', indices, [[0, missing]], 0), fill(backend, [], 'int32', count)];
  },
  NonMaxSuppressionV5: suppress,
};
