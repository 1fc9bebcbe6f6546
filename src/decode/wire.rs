//! The protocol buffer wire format, borrowed from the read buffer.

use crate::read::scan::Malformed;

/// One field's value.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32,
}

#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    match **bytes {
        [low @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Ok(low.into())
        }
        [low, high @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Ok(u64::from(low & 0x7f) | u64::from(high) << 7)
        }
        _ => {
            let (value, rest) = long_varint(bytes).ok_or(Malformed)?;
            *bytes = rest;
            Ok(value)
        }
    }
}

fn long_varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1);
    Some((digits.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)), rest))
}

/// Shows `visit` each field of a message, with its number.
#[inline(always)]
pub fn fields<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u64, Value<'a>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    while !message.is_empty() {
        let key = varint(&mut message)?;
        let value = match key & 7 {
            2 => {
                let length = usize::try_from(varint(&mut message)?).map_err(|_| Malformed)?;
                Value::Bytes(message.split_off(..length).ok_or(Malformed)?)
            }
            0 => Value::Varint(varint(&mut message)?),
            1 => {
                let (value, rest) = message.split_first_chunk().ok_or(Malformed)?;
                message = rest;
                Value::Fixed64(u64::from_le_bytes(*value))
            }
            5 => message.split_off(..4).map(|_| Value::Fixed32).ok_or(Malformed)?,
            _ => return Err(Malformed),
        };
        visit(key >> 3, value)?;
    }
    Ok(())
}

/// Adds one occurrence of a repeated integer field, which may be packed or not.
#[inline]
pub fn extend<T>(list: &mut Vec<T>, value: Value, narrow: impl Fn(u64) -> T) -> Result<(), Malformed> {
    match value {
        Value::Varint(number) => list.push(narrow(number)),
        Value::Bytes(mut packed) => {
            while !packed.is_empty() {
                list.push(narrow(varint(&mut packed)?));
            }
        }
        _ => return Err(Malformed),
    }
    Ok(())
}
