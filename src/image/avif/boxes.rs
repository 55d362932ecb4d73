//! The nested boxes of an ISO media file.

pub type Name = [u8; 4];

/// What is left of a box. Each read gives `None` past its end.
#[derive(Clone, Copy, Default)]
pub struct Contents<'a>(pub &'a [u8]);

impl<'a> Contents<'a> {
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// Big-endian, of `len` bytes.
    pub fn number(&mut self, len: usize) -> Option<usize> {
        Some(self.take(len)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    pub fn name(&mut self) -> Option<Name> {
        self.take(4)?.try_into().ok()
    }

    /// Most boxes start with these.
    pub fn version_and_flags(&mut self) -> Option<(usize, usize)> {
        Some((self.number(1)?, self.number(3)?))
    }

    pub fn after(self, len: usize) -> Option<Self> {
        self.0.get(len..).map(Self)
    }

    /// The last may be cut off.
    pub fn boxes(mut self) -> impl Iterator<Item = (Name, Self)> {
        std::iter::from_fn(move || {
            let (len, name) = (self.number(4)?, self.name()?);
            let len = match len {
                0 => usize::MAX,
                1 => self.number(8)?.checked_sub(16)?,
                _ => len.checked_sub(8)?,
            };
            Some((name, Self(self.take(len.min(self.0.len()))?)))
        })
    }

    pub fn all(self, wanted: &Name) -> impl Iterator<Item = Self> {
        self.boxes().filter_map(move |(name, contents)| (name == *wanted).then_some(contents))
    }

    pub fn find(self, wanted: &Name) -> Option<Self> {
        self.all(wanted).next()
    }
}
