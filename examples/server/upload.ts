import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream';
import { HttpError } from './http_error';

/** The request's body. Past `maxBytes` it rejects, and lets the rest go by so that the client gets its answer. */
export function readUpload(request: IncomingMessage, maxBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let received = 0;
    const refuse = () => reject(new HttpError(413, 'UPLOAD_TOO_LARGE', `The limit is ${maxBytes} bytes.`));
    if (Number(request.headers['content-length']) > maxBytes) return refuse();
    if (request.headers['content-type']?.startsWith('multipart/')) {
      return reject(new HttpError(415, 'MULTIPART', 'Send the image itself as the body, not in a form.'));
    }
    request.on('data', (chunk: Buffer) => {
      received += chunk.length;
      if (received <= maxBytes) chunks.push(chunk);
      else if (received - chunk.length <= maxBytes) {
        chunks.length = 0;
        refuse();
      }
    });
    finished(request, (error) => {
      if (error) reject(new HttpError(400, 'UPLOAD_INTERRUPTED', 'The upload was cut off.'));
      else resolve(Buffer.concat(chunks));
    });
  });
}
