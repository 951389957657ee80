//! The sizes that blocks come in.

/// Every block is aligned to this, and a multiple of it long.
pub(crate) const GRAIN: usize = 16;

/// A block size. As in jemalloc, sizes go in steps of 16 bytes up to 128, and then in four steps to
/// each doubling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SizeClass(pub(super) u8);

impl SizeClass {
    /// The smallest class whose blocks hold `bytes`, which is at most `isize::MAX`.
    pub(crate) const fn of(bytes: usize) -> Self {
        let last_grain = bytes.saturating_sub(1) / GRAIN;
        if last_grain < 8 {
            return Self(last_grain as u8);
        }
        let shift = last_grain.ilog2() as usize - 2;
        Self((shift * 4 + (last_grain >> shift)) as u8)
    }

    pub(crate) const fn bytes(self) -> usize {
        let class = self.0 as usize;
        let grains = if class < 8 { class + 1 } else { (class % 4 + 5) << (class / 4 - 1) };
        grains * GRAIN
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_gets_the_smallest_class_that_holds_it() {
        let powers =
            (13..usize::BITS - 2).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        for bytes in (0..5000).chain(powers) {
            let class = SizeClass::of(bytes);
            assert!(class.bytes() >= bytes && class.bytes().is_multiple_of(GRAIN), "{bytes}");
            assert!(class.0 == 0 || SizeClass(class.0 - 1).bytes() < bytes, "{bytes}");
        }
    }
}
