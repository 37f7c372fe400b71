//! The container of saved models.
//!
//! The magic bytes, the format version, a MessagePack body with named fields, and the CRC-32 of all
//! that. The two numbers are little-endian `u32`.

use serde::{Deserialize, Serialize};

use super::{Error, Result, require};

const MAGIC: &[u8] = b"\x89shoal\r\n";
const FORMAT_VERSION: u32 = 1;

pub fn seal(body: &impl Serialize) -> Vec<u8> {
    let mut file = [MAGIC, &FORMAT_VERSION.to_le_bytes()].concat();
    rmp_serde::encode::write_named(&mut file, body).expect("a model is plain data");
    let checksum = crc32fast::hash(&file);
    file.extend(checksum.to_le_bytes());
    file
}

/// Reads what [`seal`] wrote. The caller still has to check that the parts fit each other.
pub fn unseal<'a, T: Deserialize<'a>>(file: &'a [u8]) -> Result<T> {
    let shared = file.len().min(MAGIC.len());
    require!(file[..shared] == MAGIC[..shared], "this is not a shoal model file");
    let too_short = || damaged("it is cut short");
    let (version, rest) = file[shared..].split_first_chunk().ok_or_else(too_short)?;
    let version = u32::from_le_bytes(*version);
    let (body, checksum) = rest.split_last_chunk().ok_or_else(too_short)?;
    require!(
        version <= FORMAT_VERSION,
        "the model file has format version {version}, newer than the version {FORMAT_VERSION} \
         that this shoal reads; upgrade shoal"
    );
    if crc32fast::hash(&file[..file.len() - checksum.len()]) != u32::from_le_bytes(*checksum) {
        return Err(damaged("its checksum does not match"));
    }
    let mut reader = rmp_serde::Deserializer::from_read_ref(body);
    // Skipping unknown fields recurses, so a file must not decide the depth.
    reader.set_max_depth(32);
    T::deserialize(&mut reader).map_err(damaged)
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the model file is damaged: {cause}"))
}
