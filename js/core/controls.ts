// The part of `tenon` that needs no TF.js, which the ONNX entry has too.

import { addon, type Stats } from './native';
import { runtime } from './runtime';
import { changeSettings, type Settings } from './settings';
import { version } from './version';

export interface EngineInfo {
  version: string;
  simd: string;
  availableSimd: string[];
  threads: number;
}

export const controls = {
  info(): EngineInfo {
    const { simd, threads } = runtime.settings;
    return { version, simd, availableSimd: addon.availableSimd(), threads };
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
