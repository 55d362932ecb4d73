import { tensorBoard } from './callbacks';
import { fromImage, fromSavedModel, fromTensorBoard } from './lazy';

export const node = {
  decodeImage: fromImage('decodeImage'),
  decodeImageAsync: fromImage('decodeImageAsync'),
  probeImage: fromImage('probeImage'),
  decodeBmp: fromImage('decodeBmp'),
  decodeGif: fromImage('decodeGif'),
  decodePng: fromImage('decodePng'),
  decodeJpeg: fromImage('decodeJpeg'),
  encodeJpeg: fromImage('encodeJpeg'),
  encodePng: fromImage('encodePng'),
  summaryFileWriter: fromTensorBoard('summaryFileWriter'),
  tensorBoard,
  getMetaGraphsFromSavedModel: fromSavedModel('getMetaGraphsFromSavedModel'),
  getNumOfSavedModels: fromSavedModel('getNumOfSavedModels'),
  loadSavedModel: fromSavedModel('loadSavedModel'),
};
