//! NumPy's default generator as Gymnasium seeds it. The order of draws decides every level's layout.

use rand::Rng;
use rand_pcg::Pcg64;

#[derive(Clone)]
pub struct Random {
    generator: Pcg64,
    /// The unused half of the last 64 bits.
    spare: Option<u32>,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        let words = seed_sequence(seed).map(u128::from);
        let join = |at: usize| (words[at] | words[at + 1] << 32) << 64 | words[at + 2] | words[at + 3] << 32;
        Self { generator: Pcg64::new(join(0), join(4)), spare: None }
    }

    fn next_half(&mut self) -> u32 {
        self.spare.take().unwrap_or_else(|| {
            let bits = self.generator.next_u64();
            self.spare = Some((bits >> 32) as u32);
            bits as u32
        })
    }

    /// A number from `low` up to but not including `high`, by Lemire's method.
    pub fn int(&mut self, low: i32, high: i32) -> i32 {
        let range = (high - low) as u32;
        if range == 1 {
            return low;
        }
        loop {
            let product = u64::from(self.next_half()) * u64::from(range);
            if product as u32 >= range || product as u32 >= range.wrapping_neg() % range {
                return low + (product >> 32) as i32;
            }
        }
    }

    pub fn index(&mut self, count: usize) -> usize {
        self.int(0, count as i32) as usize
    }

    pub fn unit(&mut self) -> f64 {
        (self.generator.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// A number from minus `bound` to `bound`.
    pub fn within(&mut self, bound: f64) -> f64 {
        2.0 * bound * self.unit() - bound
    }

    pub fn coin(&mut self) -> bool {
        self.int(0, 2) == 0
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.index(options.len())]
    }

    /// Unlike [`Random::int`], this draws by masked rejection.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            let mask = u32::MAX >> (last as u32).leading_zeros();
            let mut other = usize::MAX;
            while other > last {
                other = (self.next_half() & mask) as usize;
            }
            items.swap(last, other);
        }
    }

    /// Picks `N` options without replacement.
    pub fn subset<T: Copy, const N: usize>(&mut self, options: &[T]) -> [T; N] {
        let mut left = options.to_vec();
        std::array::from_fn(|_| left.remove(self.index(left.len())))
    }
}

/// The first eight words of NumPy's `SeedSequence`.
fn seed_sequence(seed: u64) -> [u32; 8] {
    let hasher = |mut constant: u32, multiplier: u32| {
        move |value: u32| {
            let value = value ^ constant;
            constant = constant.wrapping_mul(multiplier);
            let value = value.wrapping_mul(constant);
            value ^ (value >> 16)
        }
    };
    let mut hash = hasher(0x43b0_d7e5, 0x931e_8875);
    let mut pool = [seed as u32, (seed >> 32) as u32, 0, 0].map(&mut hash);
    for from in 0..4 {
        for to in (0..4).filter(|&to| to != from) {
            let mixed =
                pool[to].wrapping_mul(0xca01_f9dd).wrapping_sub(hash(pool[from]).wrapping_mul(0x4973_f715));
            pool[to] = mixed ^ (mixed >> 16);
        }
    }
    let mut hash = hasher(0x8b51_f9dd, 0x58f3_8ded);
    std::array::from_fn(|word| hash(pool[word % 4]))
}

#[test]
fn the_draws_are_numpys() {
    let mut random = Random::new(0);
    assert_eq!([(); 8].map(|()| random.int(0, 6)), [5, 3, 3, 1, 1, 0, 0, 0]);
    let mut items = [0, 1, 2, 3, 4, 5];
    Random::new(0).shuffle(&mut items);
    assert_eq!(items, [3, 2, 5, 4, 0, 1]);
}
