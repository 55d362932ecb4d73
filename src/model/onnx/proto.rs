//! The fields of ONNX's protobufs that inference needs. The decoder skips the others.

use prost::Message;
use prost::bytes::Bytes;

#[derive(Message)]
pub struct Model {
    #[prost(message, optional, tag = 7)]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = 8)]
    pub opsets: Vec<Opset>,
    #[prost(message, repeated, tag = 25)]
    pub functions: Vec<Function>,
}

#[derive(Message)]
pub struct Opset {
    #[prost(string, tag = 1)]
    pub domain: String,
    #[prost(int64, tag = 2)]
    pub version: i64,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = 1)]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = 5)]
    pub initializers: Vec<Tensor>,
    #[prost(message, repeated, tag = 11)]
    pub inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = 12)]
    pub outputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = 15)]
    pub sparse_initializers: Vec<SparseTensor>,
}

impl Graph {
    pub fn constant_names(&self) -> impl Iterator<Item = &str> {
        let sparse = self.sparse_initializers.iter().map(|sparse| &sparse.values);
        self.initializers.iter().chain(sparse).map(|tensor| &tensor.name[..])
    }
}

/// Only its name is read.
#[derive(Message)]
pub struct SparseTensor {
    #[prost(message, required, tag = 1)]
    pub values: Tensor,
}

#[derive(Message)]
pub struct Function {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, repeated, tag = 4)]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = 5)]
    pub outputs: Vec<String>,
    #[prost(message, repeated, tag = 7)]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = 9)]
    pub opsets: Vec<Opset>,
    #[prost(string, tag = 10)]
    pub domain: String,
    #[prost(message, repeated, tag = 11)]
    pub defaults: Vec<Attribute>,
    #[prost(string, tag = 13)]
    pub overload: String,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = 1)]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = 2)]
    pub outputs: Vec<String>,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub op: String,
    #[prost(message, repeated, tag = 5)]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = 7)]
    pub domain: String,
    #[prost(string, tag = 8)]
    pub overload: String,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(float, tag = 2)]
    pub real: f32,
    #[prost(int64, tag = 3)]
    pub int: i64,
    #[prost(bytes = "bytes", tag = 4)]
    pub text: Bytes,
    #[prost(message, optional, boxed, tag = 5)]
    pub tensor: Option<Box<Tensor>>,
    #[prost(message, optional, boxed, tag = 6)]
    pub graph: Option<Box<Graph>>,
    #[prost(float, repeated, tag = 7)]
    pub reals: Vec<f32>,
    #[prost(int64, repeated, tag = 8)]
    pub ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = 9)]
    pub texts: Vec<Bytes>,
    /// Which of the fields above holds the value.
    #[prost(int32, tag = 20)]
    pub kind: i32,
    /// In a function, the attribute of the call that this one stands for.
    #[prost(string, tag = 21)]
    pub reference: String,
}

#[derive(Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = 1)]
    pub dims: Vec<i64>,
    #[prost(int32, tag = 2)]
    pub dtype: i32,
    #[prost(float, repeated, tag = 4)]
    pub floats: Vec<f32>,
    #[prost(int32, repeated, tag = 5)]
    pub ints: Vec<i32>,
    #[prost(bytes = "bytes", repeated, tag = 6)]
    pub strings: Vec<Bytes>,
    #[prost(int64, repeated, tag = 7)]
    pub longs: Vec<i64>,
    #[prost(string, tag = 8)]
    pub name: String,
    #[prost(bytes = "bytes", tag = 9)]
    pub raw: Bytes,
    #[prost(double, repeated, tag = 10)]
    pub doubles: Vec<f64>,
    #[prost(uint64, repeated, tag = 11)]
    pub unsigned_longs: Vec<u64>,
    #[prost(message, repeated, tag = 13)]
    pub external: Vec<Property>,
    #[prost(bool, tag = 14)]
    pub is_external: bool,
    /// Not in the standard. The offset and length in the file of raw bytes that its outline has left there.
    #[prost(uint64, repeated, tag = 268435456)]
    pub raw_extent: Vec<u64>,
}

#[derive(Message)]
pub struct Property {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    pub value: String,
}

#[derive(Message)]
pub struct ValueInfo {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, optional, tag = 2)]
    pub kind: Option<Type>,
}

#[derive(Message)]
pub struct Type {
    /// `None` for a sequence, a map or an optional.
    #[prost(message, optional, tag = 1)]
    pub tensor: Option<TensorType>,
}

#[derive(Message)]
pub struct TensorType {
    #[prost(int32, tag = 1)]
    pub dtype: i32,
    #[prost(message, optional, tag = 2)]
    pub shape: Option<TensorShape>,
}

#[derive(Message)]
pub struct TensorShape {
    #[prost(message, repeated, tag = 1)]
    pub dims: Vec<Dim>,
}

#[derive(Message)]
pub struct Dim {
    #[prost(int64, optional, tag = 1)]
    pub size: Option<i64>,
    #[prost(string, tag = 2)]
    pub name: String,
}

impl ValueInfo {
    pub fn tensor_type(&self) -> Option<&TensorType> {
        self.kind.as_ref()?.tensor.as_ref()
    }
}
