import type { Suite } from '../suite';
import { bursts } from './burst';
import { chats, clients } from './clients';
import { codecs, uploads } from './codecs';
import { coldStarts } from './cold_start';
import { contended } from './contention';
import { graphs } from './graphs';
import { layers } from './layers';
import { memory } from './memory';
import { onnxCnns, onnxMobile, onnxSpeech, onnxText, onnxTrained } from './onnx';
import { photos } from './photos';
import { programs } from './programs';
import { quantized } from './quantized';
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
  codecs,
  uploads,
  responsiveness,
  memory,
  scaling,
  layers,
  savedModels,
  onnxCnns,
  onnxMobile,
  onnxTrained,
  onnxText,
  textLengths,
  onnxSpeech,
  voiceActivity,
  ...quantized,
  onnxResponsiveness,
  clients,
  ...chats,
  ...coldStarts,
  ...residents,
  workerMemory,
  ...contended,
  ...bursts,
];
