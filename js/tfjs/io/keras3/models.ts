// Sequential and Functional models: their layers, and how those are connected.

import { convertLayer, type Findings } from './layers';
import { givesMask } from './masks';
import type { Config, Description, Slot } from './types';

/** A layer's name, which of its calls, and which output of that. */
type Source = [string, number, number];

interface Call {
  args?: unknown[];
  kwargs?: Config;
}

const MASK_CROSSES = 'a mask that enters or leaves a nested model';
/** Keras's `predict` overrides `training`. */
const HANDLED_ARGUMENTS = new Set(['mask', 'initial_state', 'training']);
const MODELS = new Set(['Sequential', 'Functional', 'Model']);
const isModel = ({ class_name }: Description) => MODELS.has(class_name);
const isTensor = (value: unknown): value is Description =>
  (value as Description | null)?.class_name === '__keras_tensor__';

/** The tensors and constants in a call's arguments, however they are nested. Keras sorts a dictionary's keys. */
function leaves(value: unknown, isLeaf: (value: unknown) => boolean): unknown[] {
  if (isLeaf(value) || typeof value !== 'object' || value === null) return [value];
  const { class_name, config } = value as Description;
  if (class_name === '__tuple__') return leaves(config.value, isLeaf);
  if (class_name !== undefined) return [value];
  const items = Array.isArray(value)
    ? value
    : Object.keys(value)
        .sort()
        .map((key) => (value as Config)[key]);
  return items.flatMap((item) => leaves(item, isLeaf));
}

function ports(value: unknown): Source[] {
  return leaves(value, (item) => Array.isArray(item) && typeof item[0] === 'string') as Source[];
}

/** A layer's inputs, with an RNN's initial state after them as TF.js takes it. TF.js passes masks on by itself. */
function operandsOf({ args = [], kwargs = {} }: Call): unknown[] {
  return leaves([args, kwargs.initial_state ?? []], isTensor);
}

function sourcesOf(call: Call): Source[] {
  return operandsOf(call)
    .filter(isTensor)
    .map(({ config }) => config.keras_history);
}

export class Converter implements Findings {
  readonly problems = new Set<string>();
  readonly slots: Slot[] = [];
  readonly #names = new Set<string>();
  /** The layers and models whose output has a mask. */
  readonly #masked = new Set<Description>();

  constructor(
    readonly hasMasks: boolean,
    private readonly kerasVersion: string,
  ) {}

  model({ class_name, config }: Description, owners: string[]): Description {
    const [name, inside] = [this.#uniqueName(config.name), [...owners, config.name]];
    if (class_name === 'Sequential') {
      const layers = config.layers.map((layer: Description, at: number) =>
        this.#layer(layer, inside, [config.layers[at - 1]]),
      );
      this.#checkExits(config.layers.slice(-1), owners);
      if (layers[0]?.class_name !== 'InputLayer' && config.build_input_shape)
        layers[0].config.batch_input_shape ??= config.build_input_shape;
      return { class_name, config: { name, layers } };
    }
    if (!config.input_layers) this.problems.add(`${class_name} (a model that is a Python class)`);
    return {
      class_name: 'Functional',
      config: { name, ...(config.input_layers && this.#graph(config, inside)) },
    };
  }

  /** TF.js knows a weight by its layer's name alone, and Keras lets nested models reuse a name. */
  #uniqueName(wanted: string): string {
    let name = wanted;
    for (let suffix = 1; this.#names.has(name); suffix++) name = `${wanted}-${suffix}`;
    this.#names.add(name);
    return name;
  }

  #checkExits(exits: (Description | undefined)[], owners: string[]): void {
    const isNested = owners.length > 0;
    if (isNested && exits.some((exit) => exit && this.#masked.has(exit))) this.problems.add(MASK_CROSSES);
  }

  #layer(layer: Description, owners: string[], sources: (Description | undefined)[]): Description {
    const masks = sources.map((source) => source !== undefined && this.#masked.has(source));
    if (isModel(layer)) {
      if (masks.includes(true)) this.problems.add(MASK_CROSSES);
      return this.model(layer, owners);
    }
    if (givesMask(layer, masks, this.kerasVersion)) this.#masked.add(layer);
    const calls = (layer.inbound_nodes ?? []) as Call[];
    for (const { kwargs = {} } of calls) {
      const isHarmless = (key: string) => HANDLED_ARGUMENTS.has(key) || !kwargs[key];
      for (const key of Object.keys(kwargs).filter((key) => !isHarmless(key)))
        this.problems.add(`${layer.class_name} (the argument ${key})`);
    }
    const operands = operandsOf(calls[0] ?? {}).map((operand) => (isTensor(operand) ? null : operand));
    const name = this.#uniqueName(layer.config.name);
    return convertLayer(layer, { name, owners, operands, isMasked: masks[0] === true }, this);
  }

  #graph(config: Config, owners: string[]): Config {
    const all = new Map<string, Description>(config.layers.map((layer: Description) => [layer.name, layer]));
    const [inputs, outputs] = [ports(config.input_layers), ports(config.output_layers)];
    const callsOf = (name: string) => (all.get(name)?.inbound_nodes ?? []) as Call[];
    // This leaves out the ops that only compute masks.
    const needed = new Set([...inputs, ...outputs].map(([name]) => name));
    for (const name of needed) for (const [source] of callsOf(name).flatMap(sourcesOf)) needed.add(source);
    const kept = [...all].filter(([name]) => needed.has(name));
    const layersAt = (sources: Source[]) => sources.map(([name]) => all.get(name));
    const convert = (name: string, layer: Description) =>
      this.#layer(layer, owners, layersAt(sourcesOf(callsOf(name)[0] ?? {})));
    const converted = new Map(kept.map(([name, layer]) => [name, convert(name, layer)]));
    this.#checkExits(layersAt(outputs), owners.slice(1));

    // In TF.js, a nested model's call 0 is its own graph. Keras counts that one only for a Functional's ports.
    const source =
      (isPort: boolean) =>
      ([name, call, output]: Source) => {
        const layer = all.get(name);
        if (!layer) throw new Error(`there is no layer '${name}'`);
        const own =
          callsOf(name).length <= 1 ? 0 : call - Number(isPort && layer.class_name === 'Functional');
        return [converted.get(name)?.config.name, own + Number(isModel(layer)), output];
      };
    const layers = [...converted].map(([name, layer]) => ({
      ...layer,
      name: layer.config.name,
      inbound_nodes: callsOf(name).map((call) =>
        sourcesOf(call)
          .map(source(false))
          .map((each) => [...each, {}]),
      ),
    }));
    return { layers, input_layers: inputs.map(source(true)), output_layers: outputs.map(source(true)) };
  }
}
