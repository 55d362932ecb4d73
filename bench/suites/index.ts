import type { Suite } from '../suite';
import { bursts } from './burst';
import { coldStarts } from './cold_start';
import { contended } from './contention';
import { graphs } from './graphs';
import { layers } from './layers';
import { memory } from './memory';
import { onnxCnns, onnxSpeech, onnxText } from './onnx';
import { photos } from './photos';
import { programs } from './programs';
import { residents } from './resident';
import { onnxResponsiveness, responsiveness } from './responsiveness';
import { savedModels } from './saved_models';
import { scaling } from './scaling';
import { textLengths } from './text_lengths';
import { voiceActivity } from './voice_activity';
import { workerMemory } from './worker_memory';

export const SUITES: Suite[] = [
  photos,
  programs,
  graphs,
  responsiveness,
  memory,
  scaling,
  layers,
  savedModels,
  onnxCnns,
  onnxText,
  textLengths,
  onnxSpeech,
  voiceActivity,
  onnxResponsiveness,
  ...coldStarts,
  ...residents,
  workerMemory,
  ...contended,
  ...bursts,
];
