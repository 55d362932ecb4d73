// The entry of onnxruntime-tenon: `tfjs-tenon/onnx`, and whatever else libraries expect of onnxruntime-node.
// Its published types are that package's, in npm/onnxruntime-tenon/index.d.ts.

import * as common from 'onnxruntime-common';
import { withoutPasswords } from '../core/errors';
import { load, optionsIn, PROVIDERS, providerNames } from './load';
import { withOwnData } from './resident';
import { InferenceSession as TenonSession } from './session';

export * from 'onnxruntime-common';
export { listSupportedBackends, tenon } from './index';

/** The release of onnxruntime-node whose API this is. */
const MIRRORED_VERSION = '1.31.1';
/** Just under that of onnxruntime-node's own backend, so that it can still be loaded into the same process. */
const PRIORITY = 99;

/** The class of onnxruntime-common, whose instances get `data` as an own property. */
export const Tensor: typeof common.Tensor = new Proxy(common.Tensor, {
  construct: (target, args, subclass) =>
    withOwnData(Reflect.construct(target, args, subclass === Tensor ? target : subclass)),
});

const otherProviders = new Set<string>();

/** A session whose list of providers has this name before `cpu` runs on the given backend. */
export function registerBackend(name: string, backend: common.Backend, priority: number): void {
  common.registerBackend(name, backend, priority);
  if (!PROVIDERS.includes(name) || priority > PRIORITY) otherProviders.add(name);
}

class DropInSession extends TenonSession {
  /** Private in onnxruntime, but transformers.js 2 and 3 release a session through it. */
  readonly handler = { dispose: () => this.release() };

  static override async create(source: unknown, ...rest: unknown[]): Promise<TenonSession> {
    const isKnown = (name: string) => otherProviders.has(name) || PROVIDERS.includes(name);
    const chosen = providerNames(optionsIn(rest)).find(isKnown);
    if (chosen !== undefined && otherProviders.has(chosen)) {
      return Reflect.apply(common.InferenceSession.create, common.InferenceSession, [source, ...rest]);
    }
    return DropInSession.onTenon(source, rest);
  }

  static async onTenon(source: unknown, rest: unknown[]): Promise<DropInSession> {
    return new DropInSession(await withoutPasswords(() => load(source, rest)));
  }

  override async run(feeds: common.InferenceSession.FeedsType, ...rest: unknown[]) {
    const outputs = await super.run(feeds, ...(rest as []));
    for (const tensor of Object.values(outputs)) if (tensor instanceof common.Tensor) withOwnData(tensor);
    return outputs;
  }
}

export const InferenceSession: typeof TenonSession = DropInSession;

/** For code that loads this package only for its backend, and takes its sessions from onnxruntime-common. */
const backend: common.Backend = {
  async init() {},
  async createInferenceSessionHandler(
    source: string | Uint8Array,
    options?: common.InferenceSession.SessionOptions,
  ) {
    const session = await DropInSession.onTenon(source, [options]);
    return {
      ...session,
      run: (feeds, fetches, options) => session.run(feeds, fetches, options),
      dispose: () => session.release(),
      startProfiling() {},
      endProfiling() {},
    };
  },
};

// onnxruntime-node or another copy of this package may have come first.
if (common.env.versions.node === undefined) {
  for (const name of PROVIDERS) common.registerBackend(name, backend, PRIORITY);
  Object.assign(common.env.versions, { node: MIRRORED_VERSION });
}
