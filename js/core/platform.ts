import fs from 'node:fs';

/** The dynamic linker that a 64-bit ELF program asks for, such as `/lib/ld-musl-x86_64.so.1`. */
function linkerOf(program: string): string | undefined {
  const INTERPRETER = 3;
  const descriptor = fs.openSync(program, 'r');
  const read = (position: number, length: number) => {
    const bytes = Buffer.alloc(length);
    fs.readSync(descriptor, bytes, 0, length, position);
    return bytes;
  };
  try {
    const header = read(0, 64);
    if (header.toString('latin1', 0, 6) !== '\x7fELF\x02\x01') return undefined;
    const [start, entryLength] = [Number(header.readBigUInt64LE(32)), header.readUInt16LE(54)];
    for (let index = 0; index < header.readUInt16LE(56); index++) {
      const entry = read(start + index * entryLength, 40);
      if (entry.readUInt32LE(0) !== INTERPRETER) continue;
      return read(Number(entry.readBigUInt64LE(8)), Number(entry.readBigUInt64LE(32))).toString();
    }
    return undefined;
  } finally {
    fs.closeSync(descriptor);
  }
}

/** As `detect-libc` does it: by Node's own linker, and failing that by Node's report, which takes milliseconds. */
function usesMusl(): boolean {
  try {
    const linker = linkerOf(process.execPath);
    if (linker) return linker.includes('ld-musl');
  } catch {
    // A program may be allowed to run, and not to be read.
  }
  const report = process.report?.getReport() as { header?: { glibcVersionRuntime?: string } } | undefined;
  return report?.header !== undefined && !report.header.glibcVersionRuntime;
}

/** This platform as napi-rs spells it, such as `linux-x64-gnu`. The folders of npm/ have these names. */
export function platformName(): string {
  const { platform, arch } = process;
  const libc = platform === 'linux' ? (usesMusl() ? '-musl' : '-gnu') : '';
  return `${platform}-${arch}${platform === 'win32' ? '-msvc' : libc}`;
}

export function addonFileName(platform: string = platformName()): string {
  return `tenon.${platform}.node`;
}
