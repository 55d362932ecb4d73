// TensorFlow's `Event` messages. The field numbers are those of its event, summary and tensor protos.

import type { Bucket } from './histogram';
import { doubleField, floatField, floatsField, intField, messageField, stringField } from './protobuf';

const Event = { wallTime: 1, step: 2, fileVersion: 3, summary: 5 };
const Summary = { value: 1 };
const Value = { tag: 1, simpleValue: 2, tensor: 8, metadata: 9 };
const Metadata = { pluginData: 1, description: 3 };
const PluginData = { name: 1 };
const Tensor = { dtype: 1, shape: 2, content: 4 };
const Shape = { dim: 2 };
const Dim = { size: 1 };
const DT_FLOAT = 1;

export function fileVersionEvent(): Buffer {
  return event(stringField(Event.fileVersion, 'brain.Event:2'));
}

export function scalarEvent(tag: string, step: number, value: number): Buffer {
  return summaryEvent(tag, step, floatField(Value.simpleValue, value));
}

export function histogramEvent(tag: string, step: number, buckets: Bucket[], description: string): Buffer {
  const dims = [buckets.length, 3].map((size) => messageField(Shape.dim, intField(Dim.size, size)));
  const tensor = messageField(
    Value.tensor,
    intField(Tensor.dtype, DT_FLOAT),
    messageField(Tensor.shape, ...dims),
    floatsField(Tensor.content, buckets.flat()),
  );
  const metadata = messageField(
    Value.metadata,
    messageField(Metadata.pluginData, stringField(PluginData.name, 'histograms')),
    stringField(Metadata.description, description),
  );
  return summaryEvent(tag, step, tensor, metadata);
}

function summaryEvent(tag: string, step: number, ...contents: Buffer[]): Buffer {
  const value = messageField(Summary.value, stringField(Value.tag, tag), ...contents);
  return event(intField(Event.step, step), messageField(Event.summary, value));
}

function event(...fields: Buffer[]): Buffer {
  return Buffer.concat([doubleField(Event.wallTime, Date.now() / 1000), ...fields]);
}
