// The layers of Keras 3 that load, and what each needs to become.

import type { Config, Description } from './types';

interface LayerCall {
  /** The arguments of the layer's call: constants, and null for each tensor. */
  operands: unknown[];
  isMasked: boolean;
  refuse(what: string): void;
}

export interface LayerRule {
  /** The settings that are honoured, with spaces between them. `*` means that none matters. */
  keys?: string;
  /** Settings that are accepted at one value only. Any other must be unset. */
  only?: Config;
  /** Its weights, with spaces between them: TF.js's name for each, and after a bar Keras's if it differs. */
  weights?(config: Config): string;
  /** Whether Keras leaves out masked time steps here, and TF.js would not. */
  ignoresMask?: boolean;
  convert?(settings: Config, context: LayerCall): Description | undefined;
}

const each = (names: string, rule: LayerRule | ((name: string) => LayerRule)): Record<string, LayerRule> =>
  Object.fromEntries(names.split(' ').map((name) => [name, typeof rule === 'function' ? rule(name) : rule]));

const as = (class_name: string, config: Config): Description => ({ class_name, config });
/** One of the functions in ./functions.ts. */
const call = (kind: string, settings: Config) => as('Keras3Function', { kind, settings });
const biased = (names: string) => (config: Config) => (config.use_bias === false ? names : `${names} bias`);
const affine = ({ scale, center }: Config) =>
  `${scale === false ? '' : 'gamma'} ${center === false ? '' : 'beta'}`;

const CHANNELS_LAST = { data_format: 'channels_last' };
const WINDOW = 'kernel_size strides padding activation use_bias';
const CELL =
  'units activation recurrent_activation use_bias unit_forget_bias dropout recurrent_dropout reset_after';
const SEQUENCE = 'return_sequences return_state go_backwards stateful zero_output_for_mask';

/** TF.js's own GRU cell resets before the recurrent product, and Keras's by default after it. */
function gruCell(settings: Config): Description {
  return as(settings.reset_after ? 'Keras3GRUCell' : 'GRUCell', settings);
}

const arithmetic = (op: string): LayerRule => ({
  convert(_, { operands, refuse }) {
    const isNumbers = (operand: unknown) => operand === null || typeof operand === 'number';
    if (!operands.every(isNumbers)) refuse('a constant that is not a number');
    return call('arithmetic', { op, operands });
  },
});

const globalPool = (name: string): LayerRule => {
  const [op, axes] = [name.includes('Max') ? 'max' : 'mean', [1, 2, 3].slice(0, Number(name.at(-2)))];
  return {
    keys: 'keepdims',
    only: CHANNELS_LAST,
    convert: ({ keepdims = false }, { isMasked }) =>
      call('reduce', { op, axes, keepdims, is_masked: isMasked }),
  };
};

function resize(settings: Config, { refuse }: LayerCall): Description {
  if (!['nearest', 'bilinear'].includes(settings.interpolation))
    refuse(`interpolation = ${settings.interpolation}`);
  return call('resize', settings);
}

export const RULES: Record<string, LayerRule> = {
  InputLayer: {
    keys: 'batch_shape batch_input_shape',
    convert: ({ batch_shape, ...rest }) => as('InputLayer', { batch_input_shape: batch_shape, ...rest }),
  },
  Dense: { keys: 'units activation use_bias', weights: biased('kernel') },
  Embedding: { keys: 'input_dim output_dim mask_zero', weights: () => 'embeddings' },
  Masking: { keys: 'mask_value' },

  ...each('Conv1D Conv2D Conv3D', (name) => ({
    keys: `filters dilation_rate ${WINDOW}`,
    only: { ...CHANNELS_LAST, groups: 1 },
    weights: biased('kernel'),
    convert: (settings) => as(settings.padding === 'causal' ? 'Keras3CausalConv1D' : name, settings),
  })),
  ...each('Conv2DTranspose Conv3DTranspose', {
    keys: `filters ${WINDOW}`,
    only: { ...CHANNELS_LAST, groups: 1, dilation_rate: 1 },
    weights: biased('kernel'),
  }),
  DepthwiseConv2D: {
    keys: `depth_multiplier ${WINDOW}`,
    only: { ...CHANNELS_LAST, dilation_rate: 1 },
    weights: biased('depthwise_kernel|kernel'),
  },
  SeparableConv2D: {
    keys: `filters depth_multiplier dilation_rate ${WINDOW}`,
    only: CHANNELS_LAST,
    weights: biased('depthwise_kernel pointwise_kernel'),
    convert: (settings) => as('Keras3SeparableConv2D', settings),
  },
  ...each('MaxPooling1D MaxPooling2D MaxPooling3D AveragePooling1D AveragePooling2D AveragePooling3D', {
    keys: 'pool_size strides padding',
    only: CHANNELS_LAST,
  }),
  ...each('GlobalMaxPooling1D GlobalMaxPooling2D GlobalMaxPooling3D', globalPool),
  ...each('GlobalAveragePooling1D GlobalAveragePooling2D GlobalAveragePooling3D', globalPool),

  BatchNormalization: {
    keys: 'axis momentum epsilon center scale',
    weights: (config) => `${affine(config)} moving_mean moving_variance`,
  },
  LayerNormalization: { keys: 'axis epsilon center scale', weights: affine },
  Normalization: {
    keys: 'axis invert mean variance',
    weights: ({ mean }) => (mean == null ? 'mean variance count' : ''),
    convert: (settings) => as('Keras3Normalization', settings),
  },
  UnitNormalization: { keys: 'axis', convert: (settings) => call('unit', settings) },
  Rescaling: { keys: 'scale offset', convert: (settings) => call('rescale', settings) },

  ...each('SimpleRNN LSTM', { keys: `${CELL} ${SEQUENCE}`, weights: biased('kernel recurrent_kernel') }),
  ...each('SimpleRNNCell LSTMCell', { keys: CELL, weights: biased('kernel recurrent_kernel') }),
  GRUCell: { keys: CELL, weights: biased('kernel recurrent_kernel'), convert: gruCell },
  GRU: {
    keys: `${CELL} ${SEQUENCE}`,
    weights: biased('kernel recurrent_kernel'),
    convert: (settings) => as(settings.reset_after ? 'Keras3GRU' : 'GRU', settings),
  },

  Activation: { keys: 'activation' },
  ELU: { only: { alpha: 1 } },
  LeakyReLU: {
    keys: 'negative_slope alpha',
    convert: ({ negative_slope, ...rest }) => as('LeakyReLU', { alpha: negative_slope, ...rest }),
  },
  PReLU: { keys: 'shared_axes', weights: () => 'alpha' },
  ReLU: { keys: 'max_value negative_slope threshold', convert: (settings) => call('relu', settings) },
  Softmax: { keys: 'axis', ignoresMask: true, convert: (settings) => call('softmax', settings) },

  ...each('Add Average Maximum Minimum Multiply', {}),
  Subtract: arithmetic('sub'),
  Concatenate: { keys: 'axis' },
  Dot: { keys: 'axes normalize' },
  'ops.Add': arithmetic('add'),
  'ops.Subtract': arithmetic('sub'),
  'ops.Multiply': arithmetic('mul'),
  'ops.Divide': arithmetic('div'),
  'ops.TrueDivide': arithmetic('div'),

  Flatten: { only: CHANNELS_LAST },
  Permute: { keys: 'dims' },
  RepeatVector: { keys: 'n' },
  Reshape: { keys: 'target_shape', convert: (settings) => call('reshape', settings) },
  ZeroPadding2D: { keys: 'padding', only: CHANNELS_LAST },
  Cropping2D: { keys: 'cropping', only: CHANNELS_LAST },
  ZeroPadding1D: { keys: 'padding', only: CHANNELS_LAST, convert: ({ padding }) => call('pad', { padding }) },
  Cropping1D: { keys: 'cropping', convert: ({ cropping }) => call('crop', { cropping }) },
  UpSampling1D: { keys: 'size', convert: (settings) => call('repeat', settings) },
  UpSampling2D: { keys: 'size interpolation', only: CHANNELS_LAST, convert: resize },
  Resizing: {
    keys: 'height width interpolation fill_mode fill_value',
    only: CHANNELS_LAST,
    convert: resize,
  },

  ...each('Dropout AlphaDropout', { keys: 'rate noise_shape' }),
  GaussianDropout: { keys: 'rate' },
  GaussianNoise: { keys: 'stddev' },
  SpatialDropout1D: { keys: 'rate' },
  // They act only in training.
  ...each(
    'Identity ActivityRegularization SpatialDropout2D SpatialDropout3D RandomBrightness RandomContrast RandomFlip ' +
      'RandomRotation RandomTranslation RandomZoom',
    { keys: '*', convert: () => as('Activation', { activation: 'linear' }) },
  ),
};
