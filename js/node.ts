import { tensorBoard } from './callbacks';
import {
  decodeBmp,
  decodeGif,
  decodeImage,
  decodeImageAsync,
  decodeJpeg,
  decodePng,
  encodeJpeg,
  encodePng,
} from './image';
import { getMetaGraphsFromSavedModel, getNumOfSavedModels, loadSavedModel } from './saved_model';
import { summaryFileWriter } from './tensorboard';

export const node = {
  decodeImage,
  decodeImageAsync,
  decodeBmp,
  decodeGif,
  decodePng,
  decodeJpeg,
  encodeJpeg,
  encodePng,
  summaryFileWriter,
  tensorBoard,
  getMetaGraphsFromSavedModel,
  getNumOfSavedModels,
  loadSavedModel,
};
