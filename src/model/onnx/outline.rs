//! Reads a model's protobuf without the bytes of its large tensors. Each says instead where in the file they are,
//! so that they go straight to the store of weights, and a load never holds a second copy of them all.

use std::io::{self, BufRead, BufReader, Read, Seek};

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint, uint64};

/// A smaller field is copied whole, unseen.
const LARGE: u64 = 16 << 10;
/// The decoder refuses deeper nesting anyway.
const MAX_DEPTH: usize = 100;
/// A key and a length, of at most ten bytes each.
const MAX_HEADER: u64 = 20;

const RAW_DATA: u32 = 9;
/// [`super::proto::Tensor::raw_extent`]
const RAW_EXTENT: u32 = 1 << 28;

#[derive(Clone, Copy, PartialEq)]
enum Message {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
}

impl Message {
    /// The fields that can lead to a tensor.
    fn inner(self, field: u32) -> Option<Self> {
        match (self, field) {
            (Self::Model, 7) | (Self::Attribute, 6) => Some(Self::Graph),
            (Self::Graph, 1) => Some(Self::Node),
            (Self::Node, 5) => Some(Self::Attribute),
            (Self::Graph | Self::Attribute, 5) => Some(Self::Tensor),
            _ => None,
        }
    }
}

pub fn read(file: impl Read + Seek, len: u64) -> io::Result<Vec<u8>> {
    let mut reader = Reader { file: BufReader::new(file), position: 0 };
    reader.file.rewind()?;
    reader.message(Message::Model, len, 0)
}

struct Reader<File> {
    file: BufReader<File>,
    position: u64,
}

struct Header {
    field: u32,
    own_len: u64,
    /// Of what follows it.
    data_len: u64,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let rest = &mut &*bytes;
        let (field, wire_type) = decode_key(rest).ok()?;
        let data_len = match wire_type {
            WireType::Varint => decode_varint(rest).map(|_| 0).ok()?,
            WireType::LengthDelimited => decode_varint(rest).ok()?,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        Some(Self { field, own_len: (bytes.len() - rest.len()) as u64, data_len })
    }
}

impl<File: Read + Seek> Reader<File> {
    fn copy(&mut self, len: u64, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        out.try_reserve(len as usize)?;
        out.resize(start + len as usize, 0);
        self.position += len;
        self.file.read_exact(&mut out[start..])
    }

    fn skip(&mut self, len: u64) -> io::Result<()> {
        self.position += len;
        self.file.seek_relative(len as i64)
    }

    /// The next field's header, if the field is whole by `end`.
    fn peek(&mut self, end: u64) -> io::Result<Option<Header>> {
        let (left, bytes) = (end - self.position, &mut [0; MAX_HEADER as usize]);
        let bytes = &mut bytes[..left.min(MAX_HEADER) as usize];
        self.file.fill_buf()?;
        self.file.read_exact(bytes)?;
        self.file.seek_relative(-(bytes.len() as i64))?;
        Ok(Header::parse(bytes).filter(|header| header.data_len <= left - header.own_len))
    }

    fn message(&mut self, message: Message, end: u64, depth: usize) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        while let Some(Header { field, own_len, data_len }) = self.peek(end)? {
            let is_large = data_len >= LARGE && depth < MAX_DEPTH;
            if is_large && (message, field) == (Message::Tensor, RAW_DATA) {
                uint64::encode_packed(RAW_EXTENT, &[self.position + own_len, data_len], &mut out);
                self.skip(own_len + data_len)?;
            } else if let Some(inner) = message.inner(field).filter(|_| is_large) {
                self.skip(own_len)?;
                let contents = self.message(inner, self.position + data_len, depth + 1)?;
                encode_key(field, WireType::LengthDelimited, &mut out);
                encode_varint(contents.len() as u64, &mut out);
                out.try_reserve(contents.len())?;
                out.extend(contents);
            } else {
                self.copy(own_len + data_len, &mut out)?;
            }
        }
        // What does not read as fields is left for the decoder to complain about.
        self.copy(end - self.position, &mut out)?;
        Ok(out)
    }
}
