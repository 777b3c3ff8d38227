//! Time series, and their points in the JSON form of Google's protobuf.

use serde_json::{Value, json};

const FINITE_BUCKETS: usize = 20;

/// One entry for each minute, from now backwards.
#[derive(Clone, Debug)]
pub enum Series {
    /// A level, such as a backlog.
    Gauge(Vec<i64>),
    /// A count of what happened in that minute.
    Delta(Vec<i64>),
    /// The values seen in that minute. Buckets end at powers of two.
    Distribution(Vec<Vec<f64>>),
}

impl Series {
    /// Its `metricKind` and `valueType`.
    pub(super) fn kind(&self) -> (&'static str, &'static str) {
        match self {
            Self::Gauge(_) => ("GAUGE", "INT64"),
            Self::Delta(_) => ("DELTA", "INT64"),
            Self::Distribution(_) => ("DELTA", "DISTRIBUTION"),
        }
    }

    /// A `TypedValue` for each period of this many minutes, newest first.
    pub(super) fn values(&self, minutes: usize) -> Vec<Value> {
        match self {
            Self::Gauge(numbers) | Self::Delta(numbers) => numbers
                .chunks(minutes)
                .map(|period| json!({"int64Value": period.iter().sum::<i64>().to_string()}))
                .collect(),
            Self::Distribution(seen) => seen
                .chunks(minutes)
                .map(|period| json!({"distributionValue": distribution(&period.concat())}))
                .collect(),
        }
    }
}

fn distribution(values: &[f64]) -> Value {
    let buckets = json!({"numFiniteBuckets": FINITE_BUCKETS, "growthFactor": 2, "scale": 1});
    let mut distribution = json!({"bucketOptions": {"exponentialBuckets": buckets}});
    if values.is_empty() {
        return distribution;
    }
    let mut counts = Vec::new();
    for &value in values {
        let bounds = (0..=FINITE_BUCKETS).map(|power| f64::from(1 << power));
        let bucket = bounds.take_while(|&bound| bound <= value).count();
        counts.resize(counts.len().max(bucket + 1), 0);
        counts[bucket] += 1;
    }
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let deviation: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    distribution["count"] = values.len().to_string().into();
    distribution["mean"] = mean.into();
    distribution["sumOfSquaredDeviation"] = deviation.into();
    distribution["bucketCounts"] = counts.iter().map(u64::to_string).collect();
    distribution
}
