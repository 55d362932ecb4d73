import fs from 'node:fs';

function usesMusl(): boolean {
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
