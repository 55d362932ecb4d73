import { tensorBoard } from './callbacks';
import { getMetaGraphsFromSavedModel, getNumOfSavedModels, loadSavedModel } from './saved_model';
import { summaryFileWriter } from './tensorboard';

export const node = {
  summaryFileWriter,
  tensorBoard,
  getMetaGraphsFromSavedModel,
  getNumOfSavedModels,
  loadSavedModel,
};
