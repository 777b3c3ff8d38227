//! Figures as people read them.

use std::time::Duration;

pub const MIB: u64 = 1 << 20;

pub fn bytes(bytes: u64) -> String {
    let (amount, unit) = match bytes as f64 / MIB as f64 {
        mebibytes @ ..1024.0 => (mebibytes, "MiB"),
        mebibytes => (mebibytes / 1024.0, "GiB"),
    };
    let decimals = usize::from(amount < 100.0 && amount.fract() != 0.0);
    format!("{amount:.decimals$} {unit}")
}

pub fn count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", (seconds + 30) / 60),
        seconds => format!("{} h", (seconds + 1800) / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        let sizes = [MIB * 3 / 2, 64 * MIB, 200 * MIB + 1, 1536 * MIB].map(bytes);
        assert_eq!(sizes, ["1.5 MiB", "64 MiB", "200 MiB", "1.5 GiB"]);
        assert_eq!([999, 1_002_003].map(count), ["999", "1,002,003"]);
        let times = [90, 600, 86_400].map(Duration::from_secs).map(duration);
        assert_eq!(times, ["90 s", "10 min", "24 h"]);
    }
}
