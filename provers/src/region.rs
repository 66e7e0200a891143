//! A file that is read in place, a range at a time, and never past its end.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use bucketworks_client::{Group, PointEncoding, Points};
use bucketworks_curves::PointCodec;
use bytes::Bytes;

use crate::Error;

#[derive(Clone)]
enum Backing {
    File(Arc<Mutex<File>>),
    Memory(Bytes),
}

/// A part of a file. Its `take` methods move its start.
#[derive(Clone)]
pub(crate) struct Region {
    backing: Backing,
    range: Range<u64>,
}

impl From<Vec<u8>> for Region {
    fn from(content: Vec<u8>) -> Self {
        Bytes::from(content).into()
    }
}

impl From<Bytes> for Region {
    fn from(content: Bytes) -> Self {
        Self { range: 0..content.len() as u64, backing: Backing::Memory(content) }
    }
}

impl Region {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() {
            return Ok(Self {
                backing: Backing::File(Arc::new(file.into())),
                range: 0..metadata.len(),
            });
        }
        // A pipe can be read only once.
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        Ok(content.into())
    }

    pub(crate) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// All of it.
    pub(crate) fn read(&self) -> io::Result<Bytes> {
        match &self.backing {
            Backing::Memory(bytes) => {
                Ok(bytes.slice(self.range.start as usize..self.range.end as usize))
            }
            Backing::File(file) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                let mut bytes = vec![0; self.len() as usize];
                file.seek(SeekFrom::Start(self.range.start))?;
                file.read_exact(&mut bytes)?;
                Ok(bytes.into())
            }
        }
    }

    /// Up to this many bytes from its start.
    pub(crate) fn peek(&self, most: u64) -> io::Result<Bytes> {
        self.part(0..most.min(self.len())).read()
    }

    /// The next `count` items of `size` bytes, which an error calls `what`.
    pub(crate) fn take(&mut self, what: &str, count: u64, size: usize) -> Result<Self, Error> {
        let (needed, left) = (u128::from(count) * size as u128, self.len());
        if needed > left.into() {
            return Err(Error::Mismatch(format!(
                "wrong length: {what} would take {needed} bytes from byte {}, but only {left} are left",
                self.range.start
            )));
        }
        let taken = self.part(0..needed as u64);
        self.range.start = taken.range.end;
        Ok(taken)
    }

    pub(crate) fn take_array<const N: usize>(&mut self, what: &str) -> Result<[u8; N], Error> {
        Ok(self.take(what, 1, N)?.read()?.as_chunks().0[0])
    }

    /// A little-endian integer.
    pub(crate) fn take_u32(&mut self, what: &str) -> Result<u32, Error> {
        self.take_array(what).map(u32::from_le_bytes)
    }

    /// A little-endian integer.
    pub(crate) fn take_u64(&mut self, what: &str) -> Result<u64, Error> {
        self.take_array(what).map(u64::from_le_bytes)
    }

    /// The next `count` points, which are read only when they are used.
    pub(crate) fn take_points(
        &mut self,
        what: &str,
        count: u64,
        (group, encoding): (Group, PointEncoding),
    ) -> Result<Points, Error> {
        let size = PointCodec::new(group, encoding)?.point_bytes();
        let all = self.take(what, count, size)?;
        let read = move |range| all.items(range, size).read();
        Ok(Points::from_fn(group, encoding, count, read)?)
    }

    /// Refuses anything that is left of `what`.
    pub(crate) fn finish(&self, what: &str) -> Result<(), Error> {
        match self.len() {
            0 => Ok(()),
            left => Err(Error::Mismatch(format!("wrong length: {what} has {left} bytes too many"))),
        }
    }

    /// A range of its items of `size` bytes, which must all be in it.
    pub(crate) fn items(&self, range: Range<u64>, size: usize) -> Self {
        self.part(range.start * size as u64..range.end * size as u64)
    }

    fn part(&self, range: Range<u64>) -> Self {
        let range = self.range.start + range.start..self.range.start + range.end;
        Self { backing: self.backing.clone(), range }
    }
}
