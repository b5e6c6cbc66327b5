//! Which of the latest numbers have come.

const WORDS: usize = 1 << 14;

/// A window of about a million numbers, which ends at the highest.
#[derive(Default)]
pub struct Seen {
    /// A ring, allocated at the first number.
    words: Vec<u64>,
    /// The number of the highest word.
    top: u64,
}

impl Seen {
    /// A number before the window counts as seen.
    pub fn contains(&self, number: u64) -> bool {
        let is_set = || self.words.get(slot(number / 64)).is_some_and(|word| word >> (number % 64) & 1 == 1);
        self.top.checked_sub(number / 64).is_some_and(|age| age >= WORDS as u64 || is_set())
    }

    /// Notes a number that it does not contain.
    pub fn insert(&mut self, number: u64) {
        self.words.resize(WORDS, 0);
        (self.top + 1..=number / 64).take(WORDS).for_each(|word| self.words[slot(word)] = 0);
        self.top = self.top.max(number / 64);
        self.words[slot(number / 64)] |= 1 << (number % 64);
    }
}

const fn slot(word: u64) -> usize {
    word as usize % WORDS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_remembers_a_million_numbers_and_takes_older_ones_for_seen() {
        let mut seen = Seen::default();
        [5, 3, 1_000_000].into_iter().for_each(|number| seen.insert(number));
        assert_eq!(
            [3, 4, 5, 999_999, 1_000_000, (1 << 20) + 5].map(|it| seen.contains(it)),
            [true, false, true, false, true, false]
        );
        seen.insert((1 << 20) + 6);
        assert_eq!([4, 64, (1 << 20) + 5].map(|it| seen.contains(it)), [true, false, false]);
        seen.insert(u64::MAX);
        assert!(seen.contains(1 << 40) && !seen.contains(u64::MAX - 1));
    }
}
