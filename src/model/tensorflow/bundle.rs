//! The variables: an index, which is a LevelDB table from keys to places, and shards of raw data.

use std::collections::HashMap;

use crc::{CRC_32_ISCSI, Crc, Table};
use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::decode_varint;

use super::{proto, values};
use crate::error::{Code, Error, Result, bail, ensure};
use crate::model::files::Folder;
use crate::model::strings::Strings;
use crate::ops::Context;
use crate::tensor::{DType, Tensor, element_count};

pub const INDEX: &str = "variables/variables.index";
const FOOTER_BYTES: usize = 48;
const MAGIC: u64 = 0xdb47_7524_8b80_fb57;
/// A key shares a prefix with the one before it, so a small file can spell very long ones.
const MAX_KEY_BYTES: usize = 256 << 20;

static CRC: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);

/// A checksum as it is stored.
fn masked(checksum: u32) -> u32 {
    checksum.rotate_right(15).wrapping_add(0xa282_ead8)
}

pub struct Bundle {
    folder: Folder,
    shards: i32,
    entries: HashMap<Vec<u8>, Bytes>,
}

impl Bundle {
    pub fn open(folder: &Folder) -> Result<Self> {
        let index = folder.open(INDEX)?.read_all()?;
        let corrupt =
            |cause: &str| Error::new(Code::Model, format!("{INDEX} is truncated or corrupt: {cause}"));
        let entries = read_table(&index).map_err(corrupt)?;
        let header = entries.get(&[][..]).and_then(|bytes| proto::BundleHeader::decode(&bytes[..]).ok());
        let header = header.ok_or_else(|| corrupt("it has no header"))?;
        ensure!(header.endianness == 0, Unsupported, "the variables are big-endian");
        Ok(Self { folder: folder.clone(), shards: header.shards, entries })
    }

    pub fn read(&self, cx: &dyn Context, strings: &mut Strings, key: &[u8]) -> Result<Tensor> {
        let name = String::from_utf8_lossy(key);
        let Some(Ok(entry)) = self.entries.get(key).map(|bytes| proto::BundleEntry::decode(&bytes[..]))
        else {
            bail!(Model, "{INDEX} has no variable '{name}'");
        };
        ensure!(entry.slices.is_empty(), Unsupported, "variable '{name}' is stored in slices");
        let Some(dtype) = values::dtype(entry.dtype.into()) else {
            bail!(Unsupported, "variable '{name}' is {}", values::describe_dtype(entry.dtype.into()));
        };
        // The name is made of two numbers, so the file cannot choose it.
        ensure!(
            (0..self.shards).contains(&entry.shard),
            Model,
            "variable '{name}' is in shard {} of {}",
            entry.shard,
            self.shards
        );
        let shard = format!("variables/variables.data-{:05}-of-{:05}", entry.shard, self.shards);
        let (mut file, shape) = (self.folder.open(&shard)?, values::shape(&entry.shape)?);
        file.check_range(entry.offset, entry.size)?;
        let corrupt = || {
            Error::new(
                Code::Model,
                format!("{shard} is corrupt: variable '{name}' does not match its checksum"),
            )
        };
        let len = element_count(&shape)?;
        if dtype == DType::String {
            let bytes = file.read(entry.offset, entry.size)?;
            let texts = split_strings(&bytes, len).filter(|(_, checksum)| *checksum == entry.checksum);
            return strings.tensor(cx, &shape, texts.ok_or_else(corrupt)?.0);
        }
        let fits = entry.size == (len * dtype.size()) as u64;
        ensure!(
            fits,
            Model,
            "variable '{name}' has {} bytes for a {dtype} tensor of shape {shape:?}",
            entry.size
        );
        cx.build_weight(&shape, dtype, |out| {
            file.read_into(entry.offset, out)?;
            let is_valid = masked(CRC.checksum(out)) == entry.checksum
                && (dtype != DType::Bool || out.iter().all(|&byte| byte <= 1));
            if is_valid { Ok(()) } else { Err(corrupt()) }
        })
    }
}

/// Their lengths come first, then four bytes of checksum, then their bytes. Gives the checksum of it all too.
fn split_strings(mut bytes: &[u8], count: usize) -> Option<(Vec<&[u8]>, u32)> {
    let lengths = (0..count)
        .map(|_| u32::try_from(decode_varint(&mut bytes).ok()?).ok())
        .collect::<Option<Vec<_>>>()?;
    let mut digest = CRC.digest();
    digest.update(bytemuck::cast_slice(&lengths));
    digest.update(bytes);
    bytes.split_off(..4)?;
    let texts = lengths.iter().map(|&len| bytes.split_off(..len as usize)).collect::<Option<_>>()?;
    Some((texts, masked(digest.finalize())))
}

type Parsed<T> = std::result::Result<T, &'static str>;

fn number(bytes: &mut &[u8]) -> Parsed<usize> {
    decode_varint(bytes).ok().and_then(|number| number.try_into().ok()).ok_or("a number is cut off")
}

fn read_table(file: &Bytes) -> Parsed<HashMap<Vec<u8>, Bytes>> {
    let footer = file.last_chunk::<FOOTER_BYTES>().filter(|footer| footer.ends_with(&MAGIC.to_le_bytes()));
    let mut footer = &footer.ok_or("its footer is missing")?[..];
    let _filters = (number(&mut footer)?, number(&mut footer)?);
    let (mut budget, mut entries, mut end) = (MAX_KEY_BYTES, HashMap::new(), 0);
    for (_, handle) in read_block(file, &mut footer, &mut 0, &mut budget)? {
        entries.extend(read_block(file, &mut &handle[..], &mut end, &mut budget)?);
    }
    Ok(entries)
}

/// The block that `handle` points to, which must lie after `end`, and moves that.
fn read_block(
    file: &Bytes,
    handle: &mut &[u8],
    end: &mut usize,
    budget: &mut usize,
) -> Parsed<Vec<(Vec<u8>, Bytes)>> {
    let (start, len) = (number(handle)?, number(handle)?);
    let trailed =
        file.get(start..).and_then(|rest| rest.get(..len.checked_add(5)?)).filter(|_| start >= *end);
    let (checked, checksum) = trailed.and_then(<[u8]>::split_last_chunk).ok_or("a block is out of place")?;
    *end = start + len;
    if masked(CRC.checksum(checked)) != u32::from_le_bytes(*checksum) {
        return Err("a block does not match its checksum");
    }
    let block = match checked {
        [plain @ .., 0] => file.slice_ref(plain),
        [compressed @ .., 1] => unsnap(compressed, budget)?,
        _ => return Err("a block has an unknown compression"),
    };
    let (rest, restarts) = block.split_last_chunk().ok_or("a block is empty")?;
    let records_len = rest.len().checked_sub(4 * u32::from_le_bytes(*restarts) as usize);
    let mut records = &rest[..records_len.ok_or("a block is too short")?];
    let (mut entries, mut key) = (Vec::new(), Vec::new());
    while !records.is_empty() {
        let (shared, fresh, value_len) =
            (number(&mut records)?, number(&mut records)?, number(&mut records)?);
        key.truncate(shared);
        key.extend_from_slice(records.split_off(..fresh).ok_or("a key is cut off")?);
        *budget =
            budget.checked_sub(key.len() + size_of::<(Vec<u8>, Bytes)>()).ok_or("its keys are too long")?;
        entries.push((
            key.clone(),
            block.slice_ref(records.split_off(..value_len).ok_or("a value is cut off")?),
        ));
    }
    Ok(entries)
}

fn unsnap(compressed: &[u8], budget: &mut usize) -> Parsed<Bytes> {
    const DAMAGED: &str = "a compressed block is damaged";

    let len = snap::raw::decompress_len(compressed).map_err(|_| DAMAGED)?;
    *budget = budget.checked_sub(len).ok_or("its blocks are too long")?;
    snap::raw::Decoder::new().decompress_vec(compressed).map(Bytes::from).map_err(|_| DAMAGED)
}
