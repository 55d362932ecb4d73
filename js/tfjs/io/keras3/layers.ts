// One layer of Keras 3 as a layer of TF.js. A setting that TF.js would ignore is refused by name.

import { serialization } from '@tensorflow/tfjs';
import { activationName } from './activations';
import { RECURRENT } from './masks';
import { type LayerRule, RULES } from './rules';
import type { Config, Description, Slot } from './types';

export interface Findings {
  problems: Set<string>;
  slots: Slot[];
  /** Whether any layer of the model makes a mask. */
  hasMasks: boolean;
}

interface LayerPlace {
  name: string;
  owners: string[];
  /** The arguments of its call: constants, and null for each tensor. */
  operands: unknown[];
  isMasked: boolean;
}

/** They bear on training or on speed alone. TF.js would apply a constraint to the weights as it loads them. */
const IRRELEVANT =
  /^(seed|autocast|unroll|use_cudnn|synchronized|optional|activity_regularizer|renorm_.*|.*_(initializer|constraint))$/;
const WRAPPERS = new Set(['Bidirectional', 'TimeDistributed', 'RNN']);

const isUnset = (value: unknown) => value == null || value === false;
const words = (text = '') => text.split(/\s+/).filter(Boolean);

function dtypeOf(dtype: string | Description | undefined): string {
  const name = typeof dtype === 'string' ? dtype : (dtype?.config.name ?? 'float32');
  if (/^u?int\d+$/.test(name)) return 'int32';
  // A quantized policy reads like `int8_from_float32`.
  return /^(mixed_)?b?float\d+$/.test(name) ? 'float32' : name;
}

/** The settings in TF.js's terms, without those that do not matter. */
function plainSettings({ class_name, config }: Description, rule: LayerRule, problems: Set<string>): Config {
  const [allowed, settings]: [Set<string>, Config] = [new Set(words(rule.keys)), {}];
  const refuse = (what: string) => problems.add(`${class_name} (${what})`);
  for (const [key, stored] of Object.entries(config)) {
    const value = stored?.class_name === '__tuple__' ? stored.config.value : stored;
    if (key === 'name' || IRRELEVANT.test(key) || value == null) continue;
    if (key === 'dtype') {
      settings.dtype = dtypeOf(value);
      if (!/^(float32|int32|bool|string)$/.test(settings.dtype)) refuse(`dtype ${settings.dtype}`);
    } else if (key.endsWith('_regularizer')) {
      settings[key] = {
        class_name: 'L1L2',
        config: { l1: value.config?.l1 ?? 0, l2: value.config?.l2 ?? 0 },
      };
    } else if (key.endsWith('activation') && allowed.has(key)) {
      const name = String([value, value.config, value.class_name].find((each) => typeof each === 'string'));
      settings[key] = activationName(name) ?? refuse(`the activation ${name}`);
    } else if (key === 'trainable' || allowed.has(key)) {
      settings[key] = value;
    } else if (
      !isUnset(value) &&
      rule.keys !== '*' &&
      ![value].flat().every((item) => item === rule.only?.[key])
    ) {
      refuse(`${key} = ${JSON.stringify(value)}`);
    }
  }
  return settings;
}

export function convertLayer(
  layer: Description,
  place: LayerPlace,
  findings: Findings,
  path = [place.name],
): Description {
  const { class_name, config } = layer;
  const owners = [...place.owners, config.name];
  if (WRAPPERS.has(class_name)) return convertWrapper(layer, { ...place, owners }, findings);
  const isOp = layer.module?.startsWith('keras.src.ops') ?? false;
  const key = isOp ? `ops.${class_name}` : class_name;
  const rule = Object.hasOwn(RULES, key) ? RULES[key] : undefined;
  if (!rule) {
    const isRegistered = Object.hasOwn(serialization.SerializationMap.getMap().classNameMap, class_name);
    const isProgramsOwn =
      isRegistered &&
      !layer.module?.startsWith('keras') &&
      !/^(ConvLSTM|CenterCrop|CategoryEnc)/.test(class_name);
    if (!isProgramsOwn) findings.problems.add(key);
    findings.slots.push({ owners, names: [], target: path.join('/') });
    return { class_name, config: { ...config, name: place.name, dtype: dtypeOf(config.dtype) } };
  }
  const settings = plainSettings(layer, rule, findings.problems);
  const refuse = (what: string) => findings.problems.add(`${key} (${what})`);
  if (place.isMasked && rule.ignoresMask) refuse('after a mask');
  for (const [target, ...aliases] of words(rule.weights?.(config)).map((weight) => weight.split('|')))
    findings.slots.push({ owners, names: [target, ...aliases], target: [...path, target].join('/') });
  const converted = rule.convert?.(settings, { ...place, refuse }) ?? {
    class_name,
    config: settings,
  };
  return placed(converted, place, findings);
}

function placed({ class_name, config }: Description, place: LayerPlace, findings: Findings): Description {
  const named = { ...config, name: place.name };
  if (!findings.hasMasks || !RECURRENT.includes(class_name)) return { class_name, config: named };
  return { class_name: `Keras3Masked${class_name}`, config: { ...named, is_masked: place.isMasked } };
}

/** A layer that holds another. TF.js names the inner weights after the outer layer. */
function convertWrapper(wrapper: Description, place: LayerPlace, findings: Findings): Description {
  const { class_name, config } = wrapper;
  const keys = 'merge_mode return_sequences return_state go_backwards stateful';
  const { layer, backward_layer: backward, cell, ...rest } = config;
  const settings = {
    ...plainSettings(
      { class_name, config: rest },
      { keys: `${keys} zero_output_for_mask` },
      findings.problems,
    ),
    name: place.name,
  };
  if (class_name !== 'Bidirectional') {
    const inner = convertLayer(layer ?? cell, { ...place, name: (layer ?? cell).config.name }, findings, [
      place.name,
    ]);
    return placed(
      { class_name, config: { ...settings, [layer ? 'layer' : 'cell']: inner } },
      place,
      findings,
    );
  }
  // TF.js makes the backward layer as a mirror of the forward one.
  const mirror = backward ?? { ...layer, config: { ...layer.config, name: `backward_${layer.config.name}` } };
  const essence = ({ class_name, config: { name: _name, go_backwards: _way, ...others } }: Description) =>
    JSON.stringify([class_name, Object.entries(others).filter(([key]) => !IRRELEVANT.test(key))]);
  if (essence(layer) !== essence(mirror))
    findings.problems.add('Bidirectional (a backward layer of its own)');
  const name = layer.config.name.replace(/^forward_/, '');
  const [inner] = [layer, mirror].map((each, at) =>
    convertLayer(each, { ...place, name }, findings, [
      place.name,
      `${at === 0 ? 'forward' : 'backward'}_${name}`,
    ]),
  );
  return { class_name, config: { ...settings, merge_mode: config.merge_mode, layer: inner } };
}
