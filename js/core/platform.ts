import fs from 'node:fs';

function usesMusl(): boolean {
  // Listing the process's mappings takes milliseconds, and most systems have no musl at all.
  if (!['x86_64', 'aarch64'].some((arch) => fs.existsSync(`/lib/ld-musl-${arch}.so.1`))) return false;
  try {
    return fs.readFileSync('/proc/self/maps', 'latin1').includes('ld-musl');
  } catch {
    return fs.existsSync('/etc/alpine-release');
  }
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
