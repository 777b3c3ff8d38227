//! A shard's memory over time, in a fixed number of points.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

const MAX_POINTS: usize = 288;
/// The oldest point that is kept.
pub const SPAN: Duration = Duration::from_secs(24 * 60 * 60);

/// The highest figures from `at` until the next point, in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub at: Instant,
    pub resident: u64,
    pub heap: u64,
}

/// Keeps every reading at first, and grows coarser as it fills, so that both a minute and a day
/// make a useful chart.
#[derive(Clone, Default)]
pub struct History {
    points: VecDeque<Point>,
    /// The time that one point covers.
    step: Duration,
}

impl History {
    pub fn points(&self) -> impl DoubleEndedIterator<Item = &Point> + Clone {
        self.points.iter()
    }

    pub fn step(&self) -> Duration {
        self.step
    }

    pub fn add(&mut self, point: Point) {
        while (self.points.pop_front_if(|first| point.at - first.at > SPAN)).is_some() {}
        self.merge(point);
        if self.points.len() > MAX_POINTS {
            self.step = (point.at - self.points[0].at) * 2 / MAX_POINTS as u32;
            for point in std::mem::take(&mut self.points) {
                self.merge(point);
            }
        }
    }

    fn merge(&mut self, point: Point) {
        match self.points.back_mut() {
            Some(last) if point.at - last.at < self.step => {
                last.resident = last.resident.max(point.resident);
                last.heap = last.heap.max(point.heap);
            }
            _ => self.points.push_back(point),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_of_readings_leaves_the_last_day_with_its_peak() {
        let (mut history, start) = (History::default(), Instant::now());
        let readings = 7 * 24 * 720;
        for reading in 0..readings {
            history.add(Point {
                at: start + Duration::from_secs(5) * reading,
                resident: if readings - reading == 5000 { 900 } else { 100 },
                heap: 10,
            });
            assert!(history.points.len() <= MAX_POINTS);
        }
        let points = &history.points;
        let covered = points[points.len() - 1].at - points[0].at;
        assert!((SPAN * 95 / 100..=SPAN).contains(&covered), "{covered:?}");
        assert!(points.len() > MAX_POINTS / 3, "{}", points.len());
        assert_eq!(points.iter().filter(|p| p.resident == 900).count(), 1);
    }
}
