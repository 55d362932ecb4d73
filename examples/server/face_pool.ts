import path from 'node:path';
import { Piscina } from 'piscina';
import type { Face } from '../photo';
import type { FaceReply } from './face_worker';

/** face-api's detector blocks its thread, so it gets threads of its own. */
export class FacePool {
  private readonly pool: Piscina<Uint8Array, FaceReply>;

  constructor(workers: number, maxPixels: number) {
    this.pool = new Piscina({
      filename: path.join(__dirname, 'face_worker.js'),
      name: 'detect',
      minThreads: workers,
      maxThreads: workers,
      workerData: { maxPixels },
      // By default an idle worker blocks its event loop, where Tenon gives unused memory back.
      atomics: 'disabled',
    });
    this.pool.on('error', (error) => console.error(error));
  }

  async detect(bytes: Uint8Array): Promise<Face[]> {
    const reply = await this.pool.run(bytes);
    if ('failure' in reply) throw Object.assign(new Error(reply.failure.message), reply.failure);
    return reply.faces;
  }

  close(): Promise<void> {
    return this.pool.close();
  }
}
