//! Pairs the traces of two runs, whatever order they were written in.

use crate::analyze::program::Program;
use crate::analyze::timeline::{MAX_WINDOW, Measured};

/// Two tensors that should be equal and may not be, or one that has no partner.
pub type Pair = [Option<Measured>; 2];

/// Traces of each run that should be the same multiset.
#[derive(Default)]
pub struct Bucket(pub [Vec<Measured>; 2]);

fn content(tensor: &Measured) -> impl Ord + use<> {
    (tensor.value, tensor.health, tensor.shape)
}

impl Bucket {
    pub fn len(&self) -> usize {
        self.0[0].len() + self.0[1].len()
    }

    /// Drops the traces that have an equal partner, and pairs the others of each tensor in order.
    ///
    /// Unless this `is_complete`, partners may be still to come, so the others stay while there is room.
    pub fn settle(&mut self, programs: [&Program; 2], is_complete: bool) -> Vec<Pair> {
        let sorted = |side: usize| {
            let key = |tensor: &Measured| {
                tensor.op.map_or(0, |op| programs[side].ops[op as usize].key) ^ tensor.slot.unwrap_or(0) as u64
            };
            let mut keys: Vec<(u64, u32)> = self.0[side].iter().map(key).zip(0..).collect();
            keys.sort_unstable();
            keys
        };
        let keys = [sorted(0), sorted(1)];
        let (mut rest, mut pairs) = ([&keys[0][..], &keys[1][..]], Vec::new());
        while let Some(key) = rest.iter().filter_map(|keys| Some(keys.first()?.0)).min() {
            let own = rest.each_mut().map(|keys| {
                keys.split_off(..keys.iter().take_while(|(own, _)| *own == key).count()).unwrap_or_default()
            });
            let rows = |side: usize| {
                own[side].iter().map(move |&(_, row)| row as usize).map(|row| &self.0[side][row]).collect::<Vec<_>>()
            };
            match own {
                [[(_, a)], [(_, b)]] => {
                    let (a, b) = (&self.0[0][*a as usize], &self.0[1][*b as usize]);
                    pairs.extend((content(a) != content(b)).then_some([Some(*a), Some(*b)]));
                }
                _ => {
                    let [a, b] = without_equals([rows(0), rows(1)]);
                    pairs.extend(
                        (0..a.len().max(b.len())).map(|at| [a.get(at).copied().copied(), b.get(at).copied().copied()]),
                    );
                }
            }
        }
        self.0.iter_mut().for_each(Vec::clear);
        if is_complete || pairs.len() > MAX_WINDOW {
            return pairs;
        }
        for side in 0..2 {
            self.0[side].extend(pairs.iter().filter_map(|pair| pair[side]));
        }
        Vec::new()
    }
}

/// Iterations of a loop overtake one another, so equal tensors cancel wherever they are.
fn without_equals(mut sides: [Vec<&Measured>; 2]) -> [Vec<&Measured>; 2] {
    sides.iter_mut().for_each(|side| side.sort_by_key(|tensor| content(tensor)));
    let [mut a, mut b] = sides.map(|side| side.into_iter().peekable());
    let mut left: [Vec<&Measured>; 2] = Default::default();
    while let Some((x, y)) = a.peek().zip(b.peek()) {
        match content(x).cmp(&content(y)) {
            std::cmp::Ordering::Less => left[0].extend(a.next()),
            std::cmp::Ordering::Greater => left[1].extend(b.next()),
            std::cmp::Ordering::Equal => _ = (a.next(), b.next()),
        }
    }
    left[0].extend(a);
    left[1].extend(b);
    left.iter_mut().for_each(|side| side.sort_by_key(|tensor| (tensor.time, tensor.index)));
    left
}
