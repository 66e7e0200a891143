//! The envelope of every stored object: `BWKS`, a format version, a checksum, then the content.
//!
//! The version is a little-endian `u32`. The checksum is the BLAKE3 hash of the version, the key, a
//! zero byte and the content, so a valid blob under the wrong key counts as damaged too.

use bytes::Bytes;

use crate::Error;

const MAGIC: &[u8; 4] = b"BWKS";
const VERSION: u32 = 1;
pub(crate) const HEADER_BYTES: usize = 40;

pub(crate) fn header(version: u32, key: &str, content: &[u8]) -> Vec<u8> {
    let version = version.to_le_bytes();
    let checksum = blake3::Hasher::new()
        .update(&version)
        .update(key.as_bytes())
        .update(&[0])
        .update(content)
        .finalize();
    [&MAGIC[..], &version, checksum.as_bytes()].concat()
}

/// The version that a blob claims, whether it is sound or not.
pub(crate) fn version(sealed: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*sealed.strip_prefix(MAGIC)?.first_chunk()?))
}

pub(crate) fn seal(key: &str, content: Bytes) -> [Bytes; 2] {
    [header(VERSION, key, &content).into(), content]
}

pub(crate) fn open(key: &str, sealed: Bytes) -> Result<Bytes, Error> {
    let damaged = || Error::Damaged(key.to_owned());
    let (found, content) = sealed.split_first_chunk::<HEADER_BYTES>().ok_or_else(damaged)?;
    let version = version(found).ok_or_else(damaged)?;
    if header(version, key, content) != found {
        return Err(damaged());
    }
    if version != VERSION {
        return Err(Error::Version { key: key.to_owned(), version });
    }
    Ok(sealed.slice(HEADER_BYTES..))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_version_is_not_mistaken_for_damage() {
        let later = [&header(2, "key", b"content")[..], b"content"].concat();
        assert!(matches!(open("key", later.into()), Err(Error::Version { version: 2, .. })));
    }
}
