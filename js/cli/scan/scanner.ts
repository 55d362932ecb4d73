// The two models, and what they make of one file.

import type { Tensor3D, Tensor4D } from '@tensorflow/tfjs';
import type { NSFWJS } from 'nsfwjs';
import { tenonError } from '../../core/errors';
import type { TenonModule } from '../doctor/self_test';
import { NSFW_BUNDLES, type NsfwName, readNsfwBundle } from '../nsfw_bundles';
import { findPackageFile, packageFile, requirePackage } from '../package_files';

const MODEL_PACKAGES = ['@vladmandic/face-api', 'nsfwjs'];

/** In pixels, from the top left corner of the upright picture. */
export interface FaceBox {
  score: number;
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface ScanFindings {
  width: number;
  height: number;
  /** How many frames or pages the file has, and how many of them were scanned. */
  frames: number;
  framesScanned: number;
  /** Those of the frame that has the most. */
  faces: FaceBox[];
  /** The probability of Porn or Hentai, in the frame where that is highest. */
  nsfw: number;
  /** Of that frame, the most probable first. */
  classes: { className: string; probability: number }[];
}

export function requireModelPackages(): void {
  const missing = MODEL_PACKAGES.filter((name) => !findPackageFile(name, 'package.json'));
  if (missing.length === 0) return;
  const message = `The scan takes its models from packages that are not installed. Run: npm install ${missing.join(' ')}`;
  throw tenonError('ERR_TENON_MODEL', message);
}

async function loadClassifier(tf: TenonModule, name: NsfwName): Promise<NSFWJS> {
  const nsfwjs = requirePackage<typeof import('nsfwjs')>('nsfwjs');
  const { model, shards } = readNsfwBundle(name);
  const weightSpecs = model.weightsManifest.flatMap((group) => group.weights);
  const weightData = new Uint8Array(Buffer.concat([...shards.values()])).buffer;
  const artifacts = tf.io.getModelArtifactsForJSONSync(model, weightSpecs, weightData);
  const classifier = new nsfwjs.NSFWJS(tf.io.fromMemory(artifacts), { ...NSFW_BUNDLES[name].options });
  await classifier.load();
  return classifier;
}

export class Scanner {
  private constructor(
    private readonly tf: TenonModule,
    private readonly classifier: NSFWJS,
    private readonly faceapi: typeof import('@vladmandic/face-api'),
  ) {}

  static async load(tf: TenonModule, model: NsfwName): Promise<Scanner> {
    const faceapi = requirePackage<typeof import('@vladmandic/face-api')>('@vladmandic/face-api');
    await faceapi.nets.ssdMobilenetv1.loadFromDisk(packageFile('@vladmandic/face-api/model'));
    return new Scanner(tf, await loadClassifier(tf, model), faceapi);
  }

  /** `useFaces` gets the frame that has the most faces. */
  async scan(
    bytes: Uint8Array,
    mostFrames: number,
    useFaces: (frame: Tensor3D, faces: FaceBox[]) => Promise<void>,
  ): Promise<ScanFindings> {
    const { tf } = this;
    const options = { channels: 3, autoOrient: true, frames: mostFrames, background: '#ffffff' };
    const decoded = (await tf.node.decodeImageAsync(bytes, options)) as Tensor4D;
    const withFrame = <T>(index: number, use: (frame: Tensor3D) => Promise<T>) => {
      const frame = tf.tidy(() => decoded.slice(index, 1).squeeze<Tensor3D>([0]));
      return use(frame).finally(() => frame.dispose());
    };
    try {
      const [framesScanned, height, width] = decoded.shape;
      const results = [];
      for (let index = 0; index < framesScanned; index++) {
        results.push({ index, ...(await withFrame(index, (frame) => this.#scanFrame(frame))) });
      }
      const { index, faces } = results.reduce((most, each) =>
        each.faces.length > most.faces.length ? each : most,
      );
      const { nsfw, classes } = results.reduce((worst, each) => (each.nsfw > worst.nsfw ? each : worst));
      await withFrame(index, (frame) => useFaces(frame, faces));
      return { width, height, frames: tf.node.probeImage(bytes).frames, framesScanned, faces, nsfw, classes };
    } finally {
      decoded.dispose();
    }
  }

  async #scanFrame(frame: Tensor3D): Promise<Pick<ScanFindings, 'faces' | 'nsfw' | 'classes'>> {
    // face-api declares a Tensor class of its own; at run time it is TF.js's.
    const detections = await this.faceapi.detectAllFaces(frame as never);
    const faces = detections.map(({ score, box }) => {
      const [x, y, width, height] = [box.x, box.y, box.width, box.height].map(Math.round);
      return { score, x, y, width, height };
    });
    const classes = await this.classifier.classify(frame);
    const share = (name: string) => classes.find(({ className }) => className === name)?.probability ?? 0;
    return { faces, nsfw: share('Porn') + share('Hentai'), classes };
  }
}
