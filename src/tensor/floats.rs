//! The floats of eight bits and fewer.

/// A sign bit, then exponent and mantissa bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Minifloat {
    exponent_bits: u8,
    mantissa_bits: u8,
    bias: i32,
    specials: Specials,
}

/// Which bit patterns are not finite.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Specials {
    Ieee,
    AllOnesIsNan,
    NegativeZeroIsNan,
    None,
}

impl Minifloat {
    pub const E5M2: Self = Self::new(5, 2, 15, Specials::Ieee);
    pub const E4M3FN: Self = Self::new(4, 3, 7, Specials::AllOnesIsNan);
    pub const E4M3FNUZ: Self = Self::new(4, 3, 8, Specials::NegativeZeroIsNan);
    pub const E4M3B11FNUZ: Self = Self::new(4, 3, 11, Specials::NegativeZeroIsNan);
    pub const E5M2FNUZ: Self = Self::new(5, 2, 16, Specials::NegativeZeroIsNan);
    pub const E2M1FN: Self = Self::new(2, 1, 1, Specials::None);

    const fn new(exponent_bits: u8, mantissa_bits: u8, bias: i32, specials: Specials) -> Self {
        Self { exponent_bits, mantissa_bits, bias, specials }
    }

    pub fn value(self, bits: u8) -> f32 {
        let ones = |count: u8| (1u8 << count) - 1;
        let mantissa = bits & ones(self.mantissa_bits);
        let exponent = bits >> self.mantissa_bits & ones(self.exponent_bits);
        let is_negative = bits >> (self.mantissa_bits + self.exponent_bits) & 1 == 1;
        let is_top = exponent == ones(self.exponent_bits);
        let magnitude = match self.specials {
            Specials::Ieee if is_top && mantissa == 0 => f32::INFINITY,
            Specials::Ieee if is_top => f32::NAN,
            Specials::AllOnesIsNan if is_top && mantissa == ones(self.mantissa_bits) => f32::NAN,
            Specials::NegativeZeroIsNan if bits == 0x80 => f32::NAN,
            _ => {
                let significand = mantissa + (u8::from(exponent > 0) << self.mantissa_bits);
                let power = i32::from(exponent.max(1)) - self.bias - i32::from(self.mantissa_bits);
                f32::from(significand) * f32::from_bits(((power + 127) as u32) << 23)
            }
        };
        if is_negative { -magnitude } else { magnitude }
    }
}
