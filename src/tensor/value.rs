//! A whole tensor in one canonical form, whichever fields of its record held the elements.

use std::borrow::Cow;

use prost::Message;
use twox_hash::XxHash3_128;

use super::dtype::{DType, Layout};
use crate::decode::event::{Tensor, varint};
use crate::decode::proto::TensorProto;

/// Arrow and Parquet count bytes in 31 bits, and a value shares its batch with those of its byte range.
pub const MAX_VALUE_BYTES: usize = (2048 - 128) << 20;

pub enum Elements<'a> {
    /// Row-major and little-endian.
    Data(Cow<'a, [u8]>),
    Strings(Vec<Cow<'a, [u8]>>),
}

/// The elements do not fit the shape, or are past a limit.
#[derive(Debug)]
pub struct Misfit;

/// The product of the dimensions.
pub fn element_count(shape: &[i64]) -> Result<i64, Misfit> {
    if shape.iter().any(|size| *size < 0) {
        return Err(Misfit);
    }
    let product = shape.iter().try_fold(1i64, |count, size| count.checked_mul(*size));
    product.or(shape.contains(&0).then_some(0)).ok_or(Misfit)
}

impl<'a> Elements<'a> {
    /// Reads `count` elements. A typed field may be short and repeat its last value, so that a few bytes
    /// stand for any number; `allowance` is how many bytes may still be made that way.
    pub fn decode(tensor: &Tensor<'a>, count: i64, allowance: &mut usize) -> Result<Self, Misfit> {
        let layout = DType(tensor.dtype).layout();
        let count = usize::try_from(count).map_err(|_| Misfit)?;
        if tensor.message.len() > MAX_VALUE_BYTES {
            return Err(Misfit);
        }
        match (layout.element_bytes(), tensor.content) {
            (None, []) if layout == Layout::String => {
                let mut strings: Vec<Cow<[u8]>> = typed(tensor)?.string_val.into_iter().map(Cow::Owned).collect();
                let last = strings.last().cloned().unwrap_or_default();
                spend(allowance, count.checked_sub(strings.len()), last.len() + size_of_val(&last))?;
                strings.resize(count, last);
                Ok(Self::Strings(strings))
            }
            (None, content) if layout == Layout::String => packed_strings(content, count).map(Self::Strings),
            (None, content) => Ok(Self::Data(content.into())),
            (Some(size), []) => {
                let mut data = typed_bytes(typed(tensor)?, layout, size);
                let present = data.len().is_multiple_of(size).then_some(data.len() / size).ok_or(Misfit)?;
                spend(allowance, count.checked_sub(present), size)?;
                let last = data.rchunks(size).next().map_or(vec![0; size], <[u8]>::to_vec);
                data.extend(last.repeat(count - present));
                Ok(Self::Data(data.into()))
            }
            (Some(size), content) if count.checked_mul(size) == Some(content.len()) => Ok(Self::Data(content.into())),
            _ => Err(Misfit),
        }
    }

    /// XXH3-128 of the type's number, the rank and the dimensions as little-endian 64-bit integers, followed by
    /// the data, or by each string's length and bytes.
    pub fn hash(&self, dtype: DType, shape: &[i64]) -> u128 {
        let mut hasher = XxHash3_128::new();
        for number in [dtype.0.into(), shape.len() as i64].iter().chain(shape) {
            hasher.write(&number.to_le_bytes());
        }
        match self {
            Self::Data(data) => hasher.write(data),
            Self::Strings(strings) => {
                for string in strings {
                    hasher.write(&(string.len() as u64).to_le_bytes());
                    hasher.write(string);
                }
            }
        }
        hasher.finish_128()
    }
}

fn spend(allowance: &mut usize, repeats: Option<usize>, bytes_each: usize) -> Result<(), Misfit> {
    *allowance = repeats.and_then(|repeats| allowance.checked_sub(repeats.checked_mul(bytes_each)?)).ok_or(Misfit)?;
    Ok(())
}

fn typed(tensor: &Tensor) -> Result<TensorProto, Misfit> {
    TensorProto::decode(tensor.message).map_err(|_| Misfit)
}

fn typed_bytes(tensor: TensorProto, layout: Layout, size: usize) -> Vec<u8> {
    let floats = |values: Vec<f32>| values.into_iter().flat_map(f32::to_le_bytes).collect();
    let doubles = |values: Vec<f64>| values.into_iter().flat_map(f64::to_le_bytes).collect();
    let narrow = |value: u64, bits: u32| (value & u64::MAX >> (64 - bits)).to_le_bytes().into_iter().take(size);
    match layout {
        Layout::Float32 => floats(tensor.float_val),
        Layout::Complex64 => floats(tensor.scomplex_val),
        Layout::Float64 => doubles(tensor.double_val),
        Layout::Complex128 => doubles(tensor.dcomplex_val),
        Layout::Float16 | Layout::BFloat16 => tensor.half_val.into_iter().flat_map(|x| narrow(x as u64, 16)).collect(),
        Layout::Minifloat(_) => tensor.float8_val,
        Layout::Bool => tensor.bool_val.into_iter().map(u8::from).collect(),
        Layout::Integer { bits, .. } => {
            let signed = tensor.int_val.into_iter().map(i64::from).chain(tensor.int64_val).map(|x| x as u64);
            let unsigned = tensor.uint32_val.into_iter().map(u64::from).chain(tensor.uint64_val);
            signed.chain(unsigned).flat_map(|x| narrow(x, bits)).collect()
        }
        Layout::String | Layout::Opaque => Vec::new(),
    }
}

/// Reads all the lengths as varints, and then all the bytes.
fn packed_strings(mut content: &[u8], count: usize) -> Result<Vec<Cow<'_, [u8]>>, Misfit> {
    let lengths: Vec<u64> = (0..count).map(|_| varint(&mut content).map_err(|_| Misfit)).collect::<Result<_, _>>()?;
    let mut cut = |length| Some(Cow::Borrowed(content.split_off(..usize::try_from(length).ok()?)?));
    let strings = lengths.into_iter().map(&mut cut).collect::<Option<_>>();
    strings.filter(|_| content.is_empty()).ok_or(Misfit)
}
