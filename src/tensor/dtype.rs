//! TensorFlow's element types.

use std::borrow::Cow;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::floats::Minifloat;
use crate::tables::cells::{Builder, Cells};
use crate::tables::shared::{Shared, SharedBuilder};

/// A value of TensorFlow's `DataType` enum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DType(pub i32);

/// How elements are laid out in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Float16,
    BFloat16,
    Float32,
    Float64,
    /// A float of at most eight bits, one per byte.
    Minifloat(Minifloat),
    /// Types of fewer than eight bits take the low bits of a byte.
    Integer {
        bits: u32,
        signed: bool,
    },
    Bool,
    Complex64,
    Complex128,
    String,
    /// Resources, variants, and types from a later TensorFlow.
    Opaque,
}

impl DType {
    pub const FLOAT64: Self = Self(2);
    /// Reference types are their base type plus this.
    const REFERENCE: i32 = 100;

    fn known(self) -> Option<(&'static str, Layout)> {
        let int = |bits| Layout::Integer { bits, signed: true };
        let uint = |bits| Layout::Integer { bits, signed: false };
        Some(match if self.0 > Self::REFERENCE { self.0 - Self::REFERENCE } else { self.0 } {
            1 => ("float32", Layout::Float32),
            2 => ("float64", Layout::Float64),
            3 => ("int32", int(32)),
            4 => ("uint8", uint(8)),
            5 => ("int16", int(16)),
            6 => ("int8", int(8)),
            7 => ("string", Layout::String),
            8 => ("complex64", Layout::Complex64),
            9 => ("int64", int(64)),
            10 => ("bool", Layout::Bool),
            11 => ("qint8", int(8)),
            12 => ("quint8", uint(8)),
            13 => ("qint32", int(32)),
            14 => ("bfloat16", Layout::BFloat16),
            15 => ("qint16", int(16)),
            16 => ("quint16", uint(16)),
            17 => ("uint16", uint(16)),
            18 => ("complex128", Layout::Complex128),
            19 => ("float16", Layout::Float16),
            20 => ("resource", Layout::Opaque),
            21 => ("variant", Layout::Opaque),
            22 => ("uint32", uint(32)),
            23 => ("uint64", uint(64)),
            24 => ("float8_e5m2", Layout::Minifloat(Minifloat::E5M2)),
            25 => ("float8_e4m3fn", Layout::Minifloat(Minifloat::E4M3FN)),
            26 => ("float8_e4m3fnuz", Layout::Minifloat(Minifloat::E4M3FNUZ)),
            27 => ("float8_e4m3b11fnuz", Layout::Minifloat(Minifloat::E4M3B11FNUZ)),
            28 => ("float8_e5m2fnuz", Layout::Minifloat(Minifloat::E5M2FNUZ)),
            29 => ("int4", int(4)),
            30 => ("uint4", uint(4)),
            31 => ("int2", int(2)),
            32 => ("uint2", uint(2)),
            33 => ("float4_e2m1fn", Layout::Minifloat(Minifloat::E2M1FN)),
            _ => return None,
        })
    }

    pub fn is_known(self) -> bool {
        self.known().is_some()
    }

    pub fn name(self) -> Cow<'static, str> {
        match self.known() {
            Some((name, _)) if self.0 > Self::REFERENCE => format!("{name}_ref").into(),
            Some((name, _)) => name.into(),
            None => format!("unknown_{}", self.0).into(),
        }
    }

    /// The known type with this name.
    pub fn named(name: &str) -> Option<Self> {
        (1..2 * Self::REFERENCE).map(Self).find(|dtype| dtype.is_known() && dtype.name() == name)
    }

    pub fn layout(self) -> Layout {
        self.known().map_or(Layout::Opaque, |(_, layout)| layout)
    }
}

impl Layout {
    /// `None` when elements have no fixed size.
    pub fn element_bytes(self) -> Option<usize> {
        match self {
            Self::Minifloat(_) | Self::Bool => Some(1),
            Self::Float16 | Self::BFloat16 => Some(2),
            Self::Float32 => Some(4),
            Self::Float64 | Self::Complex64 => Some(8),
            Self::Complex128 => Some(16),
            Self::Integer { bits, .. } => Some(bits.div_ceil(8) as usize),
            Self::String | Self::Opaque => None,
        }
    }
}

/// Builds a column of type names, spelling each once.
#[derive(Default)]
pub struct DTypeBuilder {
    names: SharedBuilder<<&'static str as Cells>::Builder>,
    keys: foldhash::HashMap<i32, i32>,
    last: Option<(DType, i32)>,
}

impl Cells for DType {
    type Builder = DTypeBuilder;

    fn data_type() -> DataType {
        DataType::Utf8
    }

    #[inline(always)]
    fn push(self, builder: &mut DTypeBuilder) {
        let key = match builder.last {
            Some((last, key)) if last == self => key,
            _ => builder.switch_to(self),
        };
        Shared::<&str>::new(key).push(&mut builder.names);
    }
}

impl DTypeBuilder {
    fn switch_to(&mut self, dtype: DType) -> i32 {
        let key = *self.keys.entry(dtype.0).or_insert_with(|| self.names.add(&*dtype.name()));
        self.last = Some((dtype, key));
        key
    }
}

impl Builder for DTypeBuilder {
    fn push_nulls(&mut self, count: usize) {
        self.names.push_nulls(count);
    }

    fn finish(self, arrays: &mut Vec<ArrayRef>) {
        self.names.finish(arrays);
    }
}
