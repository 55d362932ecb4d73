import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { threadId } from 'node:worker_threads';
import { tenonError } from '../../core/errors';
import { fileVersionEvent } from './events';

const CRC32C_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

/** Node's timers overflow above this. */
const LONGEST_DELAY_MS = 2 ** 31 - 1;

const openFiles: EventFile[] = [];

/** A TFRecord file of events, which are buffered until `maxQueue` wait, `flushMillis` pass, or the process exits. */
export class EventFile {
  private readonly file: string;
  private queue: Buffer[] = [];
  private timer?: NodeJS.Timeout;

  constructor(
    folder: string,
    suffix: string,
    private readonly maxQueue: number,
    private readonly flushMillis: number,
  ) {
    const writer = [process.pid, threadId || [], openFiles.length].flat().join('.');
    const seconds = Math.floor(Date.now() / 1000);
    this.file = path.join(folder, `events.out.tfevents.${seconds}.${os.hostname()}.${writer}${suffix}`);
    this.flush();
    if (openFiles.push(this) === 1) process.on('exit', () => openFiles.forEach(EventFile.flushUnattended));
  }

  add(event: Buffer): void {
    this.queue.push(record(event));
    if (this.queue.length > this.maxQueue) this.flush();
    else
      this.timer ??= setTimeout(
        EventFile.flushUnattended,
        Math.min(this.flushMillis, LONGEST_DELAY_MS),
        this,
      ).unref();
  }

  /** If this throws, the events stay queued for the next attempt. */
  flush(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    try {
      // People clear their log folder between runs, often with the process still alive.
      fs.mkdirSync(path.dirname(this.file), { recursive: true });
      const header = fs.existsSync(this.file) ? [] : [record(fileVersionEvent())];
      appendWhole(this.file, Buffer.concat([...header, ...this.queue]));
    } catch (error) {
      throw tenonError('ERR_TENON_IO', `Could not write ${this.file}: ${(error as Error).message}`, error);
    }
    this.queue = [];
  }

  /** From a timer or at exit, nobody could catch an error. */
  private static flushUnattended(file: EventFile): void {
    try {
      if (file.queue.length > 0) file.flush();
    } catch (error) {
      console.error((error as Error).message);
    }
  }
}

/** A reader stops at a torn record, so a write that fails half way is taken back. */
function appendWhole(file: string, bytes: Buffer): void {
  const size = fs.statSync(file, { throwIfNoEntry: false })?.size ?? 0;
  try {
    fs.appendFileSync(file, bytes);
  } catch (error) {
    if (size > 0) fs.truncateSync(file, size);
    else fs.rmSync(file, { force: true });
    throw error;
  }
}

function record(data: Buffer): Buffer {
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(data.length));
  return Buffer.concat([length, maskedCrc(length), data, maskedCrc(data)]);
}

function maskedCrc(bytes: Buffer): Buffer {
  const crc = ~bytes.reduce((state, byte) => CRC32C_TABLE[(state ^ byte) & 0xff] ^ (state >>> 8), ~0);
  const masked = Buffer.alloc(4);
  masked.writeUInt32LE((((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0);
  return masked;
}
