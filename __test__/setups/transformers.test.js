// Each major version of transformers.js, with onnxruntime-tenon put in by an override. The area `clients` has more.

const path = require('node:path');
const { test } = require('node:test');
const { packBoth } = require('../support/app');
const { assertOutputs } = require('../support/onnx_compare');
const { onnxruntimeAnswer, tensor } = require('../support/onnx_models');
const { HUB_FOLDER, MAJORS, transformersApp } = require('../support/transformers_app');

const MINILM = path.join(HUB_FOLDER, 'Xenova', 'all-MiniLM-L6-v2', 'onnx', 'model.onnx');

test("transformers.js gives onnxruntime's embeddings", async (t) => {
  const tarball = packBoth(t)['onnxruntime-tenon'];
  for (const major of Object.keys(MAJORS)) {
    await t.test(`in version ${major}`, async (t) => {
      const { ids, mask, dims, states } = transformersApp(t, major, { tarball })('embed', 'fp32');
      const [input_ids, attention_mask, token_type_ids] = [ids, mask, ids.map(() => 0)].map((values) =>
        tensor('int64', values, dims.slice(0, 2)),
      );
      const expected = await onnxruntimeAnswer(MINILM, { input_ids, attention_mask, token_type_ids });
      assertOutputs({ last_hidden_state: tensor('float32', states, dims) }, expected);
    });
  }
});
