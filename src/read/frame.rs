//! One TFRecord: a length, its checksum, the payload, and the payload's checksum.

use std::io::{self, Write};
use std::sync::LazyLock;

pub const HEADER_BYTES: usize = 12;
pub const FOOTER_BYTES: usize = 4;
/// Protocol buffers cannot be longer, so a greater length is damage.
pub const MAX_PAYLOAD_BYTES: u64 = i32::MAX as u64;

/// CRC32C, masked as TensorFlow does so that data holding its own checksum stays checkable.
#[inline]
pub fn masked_crc(bytes: &[u8]) -> u32 {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

/// What the first twelve bytes of a record claim.
#[derive(Clone, Copy)]
pub struct Header {
    pub length: u64,
    crc: u32,
}

impl Header {
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (length, rest) = bytes.split_first_chunk()?;
        Some(Self { length: u64::from_le_bytes(*length), crc: u32::from_le_bytes(*rest.first_chunk()?) })
    }

    #[inline]
    pub fn is_sound(self) -> bool {
        // Most records are short, and looking their checksum up is quicker than computing it.
        static SHORT: LazyLock<[u32; 2048]> =
            LazyLock::new(|| std::array::from_fn(|length| masked_crc(&(length as u64).to_le_bytes())));
        match SHORT.get(self.length as usize) {
            _ if self.length > MAX_PAYLOAD_BYTES => false,
            Some(crc) => *crc == self.crc,
            None => masked_crc(&self.length.to_le_bytes()) == self.crc,
        }
    }

    /// The length of the whole record.
    #[inline]
    pub fn record_bytes(self) -> u64 {
        self.length.saturating_add((HEADER_BYTES + FOOTER_BYTES) as u64)
    }

    /// The header that was written, if this one differs from it by at most one bit.
    pub fn repaired(self) -> Option<Self> {
        let in_length = (0..64).map(|bit| Self { length: self.length ^ (1 << bit), ..self });
        let in_crc = (0..32).map(|bit| Self { crc: self.crc ^ (1 << bit), ..self });
        [self].into_iter().chain(in_length).chain(in_crc).find(|header| header.is_sound())
    }
}

/// The payload of a whole record, if its checksum holds.
#[inline]
pub fn checked_payload(record: &[u8]) -> Option<&[u8]> {
    let (payload, crc) = record.get(HEADER_BYTES..)?.split_last_chunk()?;
    (masked_crc(payload) == u32::from_le_bytes(*crc)).then_some(payload)
}

/// Frames one payload.
pub fn write_record(out: &mut impl Write, payload: &[u8]) -> io::Result<()> {
    let length = (payload.len() as u64).to_le_bytes();
    out.write_all(&length)?;
    out.write_all(&masked_crc(&length).to_le_bytes())?;
    out.write_all(payload)?;
    out.write_all(&masked_crc(payload).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksum_matches_tensorflows() {
        assert_eq!(masked_crc(&44u64.to_le_bytes()).to_le_bytes(), [0xf4, 0xae, 0xcc, 0x45]);
    }
}
