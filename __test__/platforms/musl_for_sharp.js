// sharp falls back on this machine's `ldd` to tell the C library, and so would load its build for glibc.

Object.assign(require('detect-libc'), { familySync: () => 'musl', isNonGlibcLinuxSync: () => true });
