import { inspect } from 'node:util';
import { availableMemory } from './container';
import { invalid } from './errors';
import { addon } from './native';

export interface Settings {
  /** The most threads that share an op, the one that runs it included. */
  threads: number;
  /** One of `info().availableSimd`. */
  simd: string;
  /** Whether ops wait in the queue, where they can fuse, or run at their call. */
  defer: boolean;
  /**
   * Whether `data()`, `array()` and the image encoders let the event loop turn. tfjs-node's do not, and
   * libraries such as Human rely on that when requests overlap.
   */
  asyncReads: boolean;
  /** The most bytes of tensors that may be live at once. */
  memoryLimit: number;
  /** The most pixels, over all frames, that a decoded image may have. */
  maxImagePixels: number;
  /** The most bytes of tensors that all threads together may have live. Any thread can change it. */
  processMemoryLimit: number;
  /** Whether each new tensor notes the line that made it, for `tenon.leaks()`. */
  traceLeaks: boolean;
}

type SizeSetting = 'memoryLimit' | 'processMemoryLimit';

/** A size may also be a text such as `'512M'`. */
export type SettingChanges = Partial<Omit<Settings, SizeSetting> & Record<SizeSetting, number | string>>;

interface SettingRule {
  variable: string;
  expected: string;
  accepts(value: unknown): boolean;
  parse(text: string): unknown;
}

const MAX_THREADS = 1024;
const SIMD_LEVELS = addon.availableSimd();
const SWITCHES: Record<string, boolean> = {
  1: true,
  true: true,
  on: true,
  0: false,
  false: false,
  off: false,
};

const isLimit = (value: unknown): boolean => typeof value === 'number' && value >= 1;

function parseBytes(text: string): number {
  const [, amount, prefix] = /^([\d.]+) ?([kmgt])(?:i?b)?$/i.exec(text) ?? [];
  return prefix ? Number(amount) * 1024 ** ('kmgt'.indexOf(prefix.toLowerCase()) + 1) : Number(text);
}

function switchRule(variable: string): SettingRule {
  return {
    variable,
    expected: 'true or false',
    accepts: (value) => typeof value === 'boolean',
    parse: (text) => SWITCHES[text.toLowerCase()],
  };
}

function sizeRule(variable: string): SettingRule {
  return {
    variable,
    expected: 'a positive number of bytes, or a size such as 512M',
    accepts: isLimit,
    parse: parseBytes,
  };
}

const RULES: Record<keyof Settings, SettingRule> = {
  threads: {
    variable: 'TENON_THREADS',
    expected: `an integer from 1 to ${MAX_THREADS}`,
    accepts: (value) => Number.isInteger(value) && isLimit(value) && (value as number) <= MAX_THREADS,
    parse: Number,
  },
  simd: {
    variable: 'TENON_SIMD',
    expected: `a level that this machine has (${SIMD_LEVELS.join(', ')})`,
    accepts: (value) => SIMD_LEVELS.includes(value as string),
    parse: (text) => text.toLowerCase(),
  },
  defer: switchRule('TENON_DEFER'),
  asyncReads: switchRule('TENON_ASYNC_READS'),
  memoryLimit: sizeRule('TENON_MEMORY_LIMIT'),
  maxImagePixels: {
    variable: 'TENON_MAX_IMAGE_PIXELS',
    expected: 'a positive number',
    accepts: isLimit,
    parse: Number,
  },
  processMemoryLimit: sizeRule('TENON_PROCESS_MEMORY_LIMIT'),
  traceLeaks: switchRule('TENON_TRACE_LEAKS'),
};

/** `settings` with the changes made, if all of them are valid. */
export function changeSettings(settings: Settings, changes: SettingChanges): Settings {
  if (typeof changes !== 'object' || changes === null)
    throw invalid(`Expected settings, not ${inspect(changes)}`);
  const given = Object.entries(changes).filter(([, value]) => value !== undefined);
  const changed = { ...settings };
  for (const [name, value] of given) {
    if (!Object.hasOwn(RULES, name)) {
      throw invalid(`There is no setting '${name}'; there are ${Object.keys(RULES).join(', ')}`);
    }
    const { accepts, expected, parse } = RULES[name as keyof Settings];
    const parsed = parse === parseBytes && typeof value === 'string' ? parseBytes(value.trim()) : value;
    if (!accepts(parsed)) throw invalid(`${name} must be ${expected}, not ${inspect(value)}`);
    Object.assign(changed, { [name]: parsed });
  }
  return changed;
}

/** Most of the machine's or the container's memory. The rest is for Node, so that an error can be handled. */
function defaultMemoryLimit(): number {
  return Math.floor(0.8 * availableMemory());
}

export function settingsFromEnvironment(): Settings {
  // To TensorFlow, 0 or nonsense means "choose for me".
  const tensorflowThreads = Number(process.env.TF_NUM_INTRAOP_THREADS);
  const settings: Settings = {
    threads: RULES.threads.accepts(tensorflowThreads)
      ? tensorflowThreads
      : Math.min(addon.availableThreads(), MAX_THREADS),
    simd: SIMD_LEVELS[SIMD_LEVELS.length - 1],
    defer: true,
    asyncReads: false,
    memoryLimit: defaultMemoryLimit(),
    maxImagePixels: 2 ** 28,
    processMemoryLimit: Infinity,
    traceLeaks: false,
  };
  for (const [name, { variable, expected, accepts, parse }] of Object.entries(RULES)) {
    const text = process.env[variable]?.trim();
    if (!text) continue;
    if (!accepts(parse(text))) throw invalid(`${variable} must be ${expected}, not '${text}'`);
    Object.assign(settings, { [name]: parse(text) });
  }
  return settings;
}
