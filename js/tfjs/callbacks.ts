// The callbacks that tfjs-node adds to `fit` and `fitDataset`.

import path from 'node:path';
import { CustomCallback, type LayersModel, type Logs, registerCallbackConstructor } from '@tensorflow/tfjs';
import { invalid } from '../core/errors';
import { fromTensorBoard } from './lazy';
import { ProgressBar } from './progress_bar';

const summaryFileWriter = fromTensorBoard('summaryFileWriter');

/** Prints each epoch's time and metrics, and on a terminal a bar while it runs. */
export class ProgbarLogger extends CustomCallback {
  private bar = new ProgressBar();
  private epochStart = 0;
  private batches = 0;

  constructor() {
    super({
      onEpochBegin: (epoch) => this.beginEpoch(epoch),
      onBatchEnd: (_batch, logs) => this.bar.show(++this.batches, formatMetrics(logs)),
      onEpochEnd: (_epoch, logs) => this.endEpoch(logs),
    });
  }

  private beginEpoch(epoch: number): void {
    const { epochs, samples, batchSize, steps } = this.params;
    console.log(`Epoch ${epoch + 1} / ${epochs}`);
    // A dataset's length is known from `batchesPerEpoch`, or else from the previous epoch.
    this.bar = new ProgressBar(
      samples ? Math.ceil(Number(samples) / Number(batchSize)) : Number(steps) || this.batches,
    );
    this.batches = 0;
    this.epochStart = performance.now();
  }

  private endEpoch(logs?: Logs): void {
    const ms = performance.now() - this.epochStart;
    // As in tfjs-node, a step is a sample for `fit` and a batch for `fitDataset`.
    const steps = Number(this.params.samples) || this.batches || 1;
    this.bar.clear();
    console.log(`${ms.toFixed(0)}ms ${((1000 * ms) / steps).toFixed(0)}us/step - ${formatMetrics(logs)}`);
  }
}

/** Kept on TF.js's own function, where a second copy of Tenon finds it too. */
const HAS_PROGRESS_BAR = Symbol.for('tenon.hasProgressBar');

/** Makes `fit` print its progress at `verbose: 1`, the default. Further calls do nothing. */
export function registerProgressBar(): void {
  if (HAS_PROGRESS_BAR in registerCallbackConstructor) return;
  Object.defineProperty(registerCallbackConstructor, HAS_PROGRESS_BAR, { value: true });
  registerCallbackConstructor(1, ProgbarLogger);
}

export interface TensorBoardCallbackArgs {
  /** With 'batch', metrics are logged after every batch as well as every epoch. The default is 'epoch'. */
  updateFreq?: 'batch' | 'epoch';
  /** Logs a histogram of each weight every so many epochs. The default, 0, logs none. */
  histogramFreq?: number;
}

/** Logs training metrics in `logdir/train`, and validation metrics in `logdir/val`. */
export class TensorBoardCallback extends CustomCallback {
  private model?: LayersModel;
  private batches = 0;
  private readonly usedRuns = new Set<string>();

  constructor(
    readonly logdir = './logs',
    args?: TensorBoardCallbackArgs,
  ) {
    const { updateFreq, histogramFreq } = withDefaults(args);
    super({
      onBatchEnd: (_batch, logs) => {
        if (updateFreq === 'batch') this.logMetrics('batch', ++this.batches, logs);
      },
      onEpochEnd: (epoch, logs) => {
        this.logMetrics('epoch', epoch + 1, logs);
        if (histogramFreq > 0 && epoch % histogramFreq === 0) this.logWeights(epoch);
      },
      onTrainEnd: () => {
        for (const run of this.usedRuns) this.writer(run).flush();
      },
    });
  }

  override setModel(model: LayersModel): void {
    this.model = model;
  }

  private logMetrics(period: string, step: number, logs?: Logs): void {
    for (const [name, value] of metricsOf(logs)) {
      const writer = this.writer(name.startsWith('val_') ? 'val' : 'train');
      writer.scalar(`${period}_${name.replace(/^val_/, '')}`, value, step);
    }
  }

  private logWeights(step: number): void {
    for (const weight of this.model?.weights ?? [])
      this.writer('train').histogram(weight.name, weight.read(), step);
  }

  private writer(run: string) {
    this.usedRuns.add(run);
    return summaryFileWriter(path.join(this.logdir, run));
  }
}

/** A callback for `fit` and `fitDataset` that logs for TensorBoard. */
export function tensorBoard(logdir = './logs', args?: TensorBoardCallbackArgs): TensorBoardCallback {
  return new TensorBoardCallback(logdir, args);
}

function withDefaults(args?: TensorBoardCallbackArgs): Required<TensorBoardCallbackArgs> {
  const updateFreq = args?.updateFreq ?? 'epoch';
  const histogramFreq = args?.histogramFreq ?? 0;
  if (updateFreq !== 'batch' && updateFreq !== 'epoch') {
    const message = `Expected updateFreq to be 'batch' or 'epoch', but got ${updateFreq}`;
    throw invalid(message);
  }
  if (!Number.isInteger(histogramFreq) || histogramFreq < 0) {
    const message = `Expected histogramFreq to be a positive integer, but got ${histogramFreq}`;
    throw invalid(message);
  }
  return { updateFreq, histogramFreq };
}

const BOOKKEEPING = new Set(['batch', 'size', 'num_steps']);

function metricsOf(logs: Logs = {}): [string, number][] {
  return Object.entries(logs).filter(([name, value]) => !BOOKKEEPING.has(name) && typeof value === 'number');
}

function formatMetrics(logs?: Logs): string {
  const metrics = metricsOf(logs).sort(([a], [b]) => (a < b ? -1 : 1));
  return metrics.map(([name, value]) => `${name}=${formatMetric(value)} `).join('');
}

/** Three significant digits below 1, and two decimals from there. */
function formatMetric(value: number): string {
  const magnitude = Math.abs(value);
  if (magnitude === 0 || !(magnitude < 1)) return value.toFixed(2);
  return magnitude < 0.01 ? value.toExponential(2) : value.toPrecision(3);
}
