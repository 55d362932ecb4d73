import fs from 'node:fs';

function usesMusl(): boolean {
  try {
    return fs.readFileSync('/proc/self/maps', 'latin1').includes('ld-musl');
  } catch {
    return fs.existsSync('/etc/alpine-release');
  }
}

/** The name of this platform's binary, as napi-rs spells it. */
export function addonFileName(): string {
  const { platform, arch } = process;
  const libc = platform === 'linux' ? (usesMusl() ? '-musl' : '-gnu') : '';
  return `tenon.${platform}-${arch}${platform === 'win32' ? '-msvc' : libc}.node`;
}
