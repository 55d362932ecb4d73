//! Reading the files that a model names, none of which may lie outside its folder.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use prost::bytes::Bytes;

use crate::error::{Code, Error, Result, bail, ensure};
use crate::image::memory;

/// A protobuf cannot be larger.
const MAX_FILE_BYTES: u64 = 1 << 31;

#[derive(Clone)]
pub enum Folder {
    Disk(PathBuf),
    /// Files that the caller has handed over, by name, and the folder to look for others in.
    Memory(HashMap<String, Bytes>, Option<Box<Folder>>),
}

pub trait Readable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Readable for T {}

/// An open file, which errors name.
pub struct ModelFile {
    name: String,
    pub len: u64,
    source: Box<dyn Readable>,
}

impl Folder {
    /// A link is followed: it is the user's own, and download caches are made of them.
    pub fn open(&self, name: &str) -> Result<ModelFile> {
        match self {
            Self::Disk(folder) => {
                let Some(inside) = without_detours(name) else {
                    bail!(Model, "the model names the file '{name}', which is outside its folder");
                };
                ModelFile::open(&folder.join(inside))
            }
            Self::Memory(files, others) => match (find(files, name), others) {
                (Some(bytes), _) => Ok(ModelFile::in_memory(name, bytes.clone())),
                (None, Some(others)) => others.open(name),
                (None, None) => {
                    bail!(Io, "the model needs the file '{name}', and was not loaded from a folder")
                }
            },
        }
    }
}

/// A relative path with each `..` worked out by name, unless it leaves its folder.
fn without_detours(name: &str) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for part in Path::new(name).components() {
        match part {
            Component::Normal(part) => path.push(part),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some(path)
}

fn find<'a>(files: &'a HashMap<String, Bytes>, name: &str) -> Option<&'a Bytes> {
    let is_same =
        |other: &str| without_detours(other).is_some_and(|other| Some(other) == without_detours(name));
    files.get(name).or_else(|| Some(files.iter().find(|(other, _)| is_same(other))?.1))
}

impl ModelFile {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let failure = |error| Error::new(Code::Io, format!("Cannot read {name}: {error}"));
        // Opening a pipe would wait for a writer.
        let metadata = path.metadata().map_err(failure)?;
        ensure!(metadata.is_file(), Io, "Cannot read {name}: it is not a file");
        Ok(Self { source: Box::new(File::open(path).map_err(failure)?), len: metadata.len(), name })
    }

    pub fn in_memory(name: &str, bytes: Bytes) -> Self {
        Self { name: name.into(), len: bytes.len() as u64, source: Box::new(Cursor::new(bytes)) }
    }

    fn failure(&self, error: io::Error) -> Error {
        let code = if error.kind() == ErrorKind::OutOfMemory { Code::OutOfMemory } else { Code::Io };
        Error::new(code, format!("Cannot read {}: {error}", self.name))
    }

    fn check_size(&self, len: u64) -> Result<()> {
        ensure!(len <= MAX_FILE_BYTES, Model, "{} is above the limit of {MAX_FILE_BYTES} bytes", self.name);
        Ok(())
    }

    /// What `pick` takes out of a file that is one protobuf. It gets the file's length too.
    pub fn scan(
        &mut self,
        pick: impl FnOnce(&mut dyn Readable, u64) -> io::Result<Vec<u8>>,
    ) -> Result<Bytes> {
        self.check_size(self.len)?;
        pick(&mut *self.source, self.len).map(Bytes::from).map_err(|error| self.failure(error))
    }

    pub fn check_range(&self, offset: u64, len: u64) -> Result<()> {
        let (name, has) = (&self.name, self.len);
        let fits = offset.checked_add(len).is_some_and(|end| end <= has);
        ensure!(
            fits,
            Model,
            "{name} is truncated: it has {has} bytes, and {len} are needed from byte {offset} on"
        );
        Ok(())
    }

    pub fn read_into(&mut self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.check_range(offset, out.len() as u64)?;
        let read = self.source.seek(SeekFrom::Start(offset)).and_then(|_| self.source.read_exact(out));
        read.map_err(|error| self.failure(error))
    }

    pub fn read(&mut self, offset: u64, len: u64) -> Result<Bytes> {
        self.check_range(offset, len)?;
        self.check_size(len)?;
        let mut bytes = memory::zeroed(len as usize)?;
        self.read_into(offset, &mut bytes)?;
        Ok(bytes.into())
    }

    pub fn read_all(mut self) -> Result<Bytes> {
        self.read(0, self.len)
    }
}
