// What Tenon adds to tfjs-node's API.

import { BRIDGED_KERNELS, NATIVE_KERNELS } from './kernels';
import { addon, type Stats } from './native';
import { runtime } from './register';
import { changeSettings, type Settings } from './settings';
import { version } from './version';

export type { Settings, Stats };

export interface Info {
  version: string;
  simd: string;
  availableSimd: string[];
  threads: number;
  /** TF.js kernels that run in Rust. */
  nativeKernels: string[];
  /** TF.js kernels that run on TF.js's JavaScript CPU backend. */
  bridgedKernels: string[];
}

export const tenon = {
  info(): Info {
    const { simd, threads } = runtime.settings;
    const kernels = { nativeKernels: [...NATIVE_KERNELS], bridgedKernels: [...BRIDGED_KERNELS] };
    return { version, simd, availableSimd: addon.availableSimd(), threads, ...kernels };
  },

  /** This thread's native memory and queue. It runs nothing; call `flush()` first for settled figures. */
  stats(): Stats {
    return runtime.session.stats();
  },

  /** Runs what is queued, and waits. */
  flush(): void {
    runtime.session.flush();
  },

  /** Changes the given settings for this thread, after a flush, and returns all of them. */
  configure(changes: Partial<Settings> = {}): Settings {
    runtime.configure(changeSettings(runtime.settings, changes));
    return { ...runtime.settings };
  },
};
