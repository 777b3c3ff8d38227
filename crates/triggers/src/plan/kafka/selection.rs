//! The partitions that `partitionLimitation` picks.

use std::ops::RangeInclusive;

use shoal_backend::params::{Invalid, Value};

/// Kept as ranges, so that `0-2000000000` costs no more than `0`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Selection(Box<[RangeInclusive<i32>]>);

impl Selection {
    pub fn contains(&self, partition: i32) -> bool {
        self.0.iter().any(|range| range.contains(&partition))
    }
}

impl Value for Selection {
    fn format() -> String {
        "list of numbers and ranges".into()
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let range = |item: &String| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (!range.is_empty()).then_some(range)
        };
        let ranges: Option<_> = Vec::parse(text)?.iter().map(range).collect();
        ranges
            .map(Self)
            .ok_or("must list partitions and rising ranges, such as 0,2,5-8".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_rising_ranges_select_partitions() {
        let selection = Selection::parse("1, 3 - 4,7-2000000000").unwrap();
        let selected: Vec<_> = (0..9).filter(|&n| selection.contains(n)).collect();
        assert_eq!(selected, [1, 3, 4, 7, 8]);
        for text in ["a", "-1", "3-1", "1-2-3", "1-", "3000000000", ","] {
            assert!(Selection::parse(text).is_err(), "{text}");
        }
    }
}
