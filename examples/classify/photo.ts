// Turns a photo into the input of timm's ResNet-50.

import sharp from 'sharp';

// How the model was evaluated: the middle 95% of the photo, at 224 pixels.
const [SCALED, SIDE] = [235, 224];
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];

export const SHAPE = [1, 3, SIDE, SIDE];

export async function loadPlanes(file: string): Promise<Float32Array> {
  const margin = Math.round((SCALED - SIDE) / 2);
  const pixels = await sharp(file, { autoOrient: true })
    .resize(SCALED, SCALED, { kernel: 'cubic' })
    .extract({ left: margin, top: margin, width: SIDE, height: SIDE })
    .removeAlpha()
    .raw()
    .toBuffer();
  const planes = new Float32Array(3 * SIDE * SIDE);
  for (const [index, value] of pixels.entries()) {
    const channel = index % 3;
    planes[channel * SIDE * SIDE + (index - channel) / 3] =
      (value / 255 - MEAN[channel]) / DEVIATION[channel];
  }
  return planes;
}
