// Writes SavedModels that TensorFlow itself would refuse to export.

const fs = require('node:fs');
const path = require('node:path');
const protobuf = require('protobufjs');
const { tempFolder } = require('./temp_folder');

const { root } = protobuf.parse(`
    syntax = "proto2";
    message SavedModel { repeated MetaGraph metaGraphs = 2; }
    message MetaGraph { optional Info info = 1; optional Graph graph = 2; map<string, Signature> signatures = 5; }
    message Info { repeated string tags = 4; }
    message Signature { map<string, Port> inputs = 1; map<string, Port> outputs = 2; }
    message Port { optional string name = 1; optional int32 type = 2; }
    message Graph { repeated bytes nodes = 1; optional Library library = 2; }
    message Library { repeated Function functions = 1; }
    message Function { optional Header header = 1; repeated Node nodes = 3; map<string, string> returns = 4; }
    message Header { optional string name = 1; repeated Argument inputs = 2; repeated Argument outputs = 3; }
    message Argument { optional string name = 1; optional int32 type = 3; }
    message Node {
      optional string name = 1; optional string op = 2; repeated string inputs = 3;
      map<string, Attribute> attributes = 5;
    }
    message Attribute {
      optional List list = 1; optional int64 integer = 3; optional int32 type = 6; optional Header function = 10;
      optional Constant tensor = 8;
    }
    message Constant { optional int32 dtype = 1; repeated float floats = 5; }
    message List { repeated int32 types = 6; }
  `);
const [SavedModel, Node] = ['SavedModel', 'Node'].map((name) => root.lookupType(name));

const FLOAT = { type: 1 };
const ONE_FLOAT = { list: { types: [FLOAT.type] } };

const floatNode = (name, op, inputs) => ({ name, op, inputs, attributes: { T: FLOAT } });

function callNode(name, callee, input) {
  const attributes = { f: { function: { name: callee } }, Tin: ONE_FLOAT, Tout: ONE_FLOAT };
  return { name, op: 'PartitionedCall', inputs: [input], attributes };
}

/** A function of the float tensor `x`, which returns the output of its last node. */
function floatFunction(name, nodes) {
  const last = nodes.at(-1);
  return {
    header: { name, inputs: [{ name: 'x', ...FLOAT }], outputs: [{ name: 'y', ...FLOAT }] },
    nodes,
    returns: { y: `${last.name}:${last.op === 'PartitionedCall' ? 'output' : 'y'}:0` },
  };
}

/** `encoded` is a node as TensorFlow wrote it, to which the other fields are added. */
const encodeNode = ({ encoded = Buffer.alloc(0), ...fields }) =>
  Buffer.concat([encoded, Node.encode(fields).finish()]);

/** A node named `init` runs at load. */
function initSignature(nodes) {
  const key = '__saved_model_init_op';
  return nodes.some(({ name }) => name === 'init') ? { [key]: { outputs: { [key]: { name: 'init' } } } } : {};
}

/** The folder of a model from the placeholder `x` to the node `y`, which is one of `nodes`. */
function writeGraph(t, nodes, functions = []) {
  const placeholder = { name: 'x', op: 'Placeholder', attributes: { dtype: FLOAT } };
  const signature = { inputs: { x: { name: 'x:0', ...FLOAT } }, outputs: { y: { name: 'y:0', ...FLOAT } } };
  const metaGraph = {
    info: { tags: ['serve'] },
    graph: { nodes: [placeholder, ...nodes].map(encodeNode), library: { functions } },
    signatures: { serving_default: signature, ...initSignature(nodes) },
  };
  const folder = tempFolder(t);
  fs.writeFileSync(
    path.join(folder, 'saved_model.pb'),
    SavedModel.encode({ metaGraphs: [metaGraph] }).finish(),
  );
  return folder;
}

module.exports = { callNode, floatFunction, floatNode, writeGraph };
