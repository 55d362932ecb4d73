// The parts of a model's description that both Keras 3 and TF.js write.

// biome-ignore lint/suspicious/noExplicitAny: each kind of layer has fields of its own, which are checked by name
export type Config = Record<string, any>;

export interface Description {
  class_name: string;
  config: Config;
  module?: string;
  name?: string;
  inbound_nodes?: unknown[];
}

/** A weight that TF.js will ask for. */
export interface Slot {
  /** The names of the models and layers around it, outermost first, as Keras has them. */
  owners: string[];
  /** Its own name in Keras, and any that older files use. */
  names: string[];
  /** Its full name in TF.js. */
  target: string;
}
