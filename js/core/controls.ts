// The part of `tenon` that needs no TF.js, which the ONNX entry has too.

import { invalid } from './errors';
import { addon, type ProfileStep, type Stats } from './native';
import { runtime } from './runtime';
import { changeSettings, type SettingChanges, type Settings } from './settings';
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

  /** Native memory and queues. It runs nothing; call `flush()` first for settled figures. */
  stats(): Stats {
    return { ...runtime.session.stats(), process: addon.processStats() };
  },

  /** Runs `work`, and lists what this thread's ops and models computed meanwhile, in the order of finishing. */
  async profile<T>(work: () => T): Promise<{ result: Awaited<T>; steps: ProfileStep[] }> {
    if (typeof work !== 'function') throw invalid('profile takes a function that does the work');
    const { session } = runtime;
    session.flush();
    const profile = session.beginProfile();
    try {
      const result = await work();
      session.flush();
      return { result, steps: profile.finish() };
    } finally {
      profile.finish();
    }
  },

  /** Runs what is queued, and waits. */
  flush(): void {
    runtime.session.flush();
  },

  /** Changes the given settings after a flush, and returns all of them. All but `processMemoryLimit` are this thread's. */
  configure(changes: SettingChanges = {}): Settings {
    runtime.configure(changeSettings(runtime.settings, changes));
    if (changes.processMemoryLimit !== undefined) {
      addon.setProcessMemoryLimit(runtime.settings.processMemoryLimit, false);
    }
    return { ...runtime.settings, processMemoryLimit: addon.processMemoryLimit() };
  },
};
