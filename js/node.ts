import { tensorBoard } from './callbacks';
import { lazy } from './lazy';

const images = (): typeof import('./image') => require('./image');
const savedModels = (): typeof import('./saved_model') => require('./saved_model');

export const node = {
  decodeImage: lazy(images, 'decodeImage'),
  decodeImageAsync: lazy(images, 'decodeImageAsync'),
  decodeBmp: lazy(images, 'decodeBmp'),
  decodeGif: lazy(images, 'decodeGif'),
  decodePng: lazy(images, 'decodePng'),
  decodeJpeg: lazy(images, 'decodeJpeg'),
  encodeJpeg: lazy(images, 'encodeJpeg'),
  encodePng: lazy(images, 'encodePng'),
  summaryFileWriter: lazy(
    (): typeof import('./tensorboard') => require('./tensorboard'),
    'summaryFileWriter',
  ),
  tensorBoard,
  getMetaGraphsFromSavedModel: lazy(savedModels, 'getMetaGraphsFromSavedModel'),
  getNumOfSavedModels: lazy(savedModels, 'getNumOfSavedModels'),
  loadSavedModel: lazy(savedModels, 'loadSavedModel'),
};
