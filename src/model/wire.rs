//! Decoding a protobuf within limits.

use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::{WireType, decode_key, decode_varint};

use crate::error::{Result, bail, ensure};

/// A message of two bytes can decode to two hundred, outside the pool and its limit.
const MAX_MESSAGES: usize = 1 << 23;
/// prost refuses more.
const MAX_NESTING: usize = 100;

/// `name` begins the error's message.
pub fn decode<T: Message + Default>(name: &str, bytes: Bytes) -> Result<T> {
    let count = count_messages(&bytes, MAX_NESTING);
    ensure!(
        count <= MAX_MESSAGES,
        Model,
        "{name} has more than the limit of {MAX_MESSAGES} messages and strings"
    );
    match T::decode(bytes) {
        Ok(message) => Ok(message),
        Err(cause) if cause.to_string().ends_with("recursion limit reached") => {
            bail!(Model, "{name} is nested deeper than the limit of 30 graphs, or {MAX_NESTING} messages")
        }
        Err(cause) => bail!(Model, "{name} is truncated or corrupt: {cause}"),
    }
}

/// An upper bound, from taking every delimited field for a message as far as it reads as one.
fn count_messages(mut bytes: &[u8], depth: usize) -> usize {
    let mut count = 0;
    while let Ok((_, wire_type)) = decode_key(&mut bytes) {
        let len = match wire_type {
            WireType::Varint => decode_varint(&mut bytes).map(|_| 0),
            WireType::LengthDelimited => decode_varint(&mut bytes),
            WireType::SixtyFourBit => Ok(8),
            WireType::ThirtyTwoBit => Ok(4),
            WireType::StartGroup | WireType::EndGroup => Ok(0),
        };
        let Some(field) = len.ok().and_then(|len| bytes.split_off(..len as usize)) else { break };
        if wire_type == WireType::LengthDelimited {
            count += 1 + depth.checked_sub(1).map_or(0, |depth| count_messages(field, depth));
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_empty_messages_is_refused() {
        let flood = |count: usize| decode::<()>("It", [0x0a, 0].repeat(count).into());
        assert!(flood(1000).is_ok());
        assert!(flood(MAX_MESSAGES + 1).unwrap_err().message.contains("more than the limit"));
    }
}
