//! Schedules and windows, against the times that robfig/cron gives.

use super::*;

/// Zone, schedule, now, and robfig/cron's next time. The last rows hold its oddities in zones that
/// skip midnight or shift by half an hour.
const NEXT: &str = "\
    UTC                 | 0/10 * * * *                 | 2025-01-01T00:00:00Z | 2025-01-01T00:10:00Z
    UTC                 | 0/10 * * * *                 | 2025-01-01T00:09:59Z | 2025-01-01T00:10:00Z
    UTC                 | 5-20/7,58 6 ? * *            | 2025-01-01T06:12:30Z | 2025-01-01T06:19:00Z
    UTC                 | 0 0 13 * fri                 | 2025-01-04T00:00:00Z | 2025-01-10T00:00:00Z
    UTC                 | 0 0 13 * fri                 | 2025-01-11T00:00:00Z | 2025-01-13T00:00:00Z
    UTC                 | 0 0 */1 * fri                | 2025-01-04T00:00:00Z | 2025-01-10T00:00:00Z
    UTC                 | 0 0 */2 * fri                | 2025-01-04T00:00:00Z | 2025-01-05T00:00:00Z
    UTC                 | 0 0 1-31 * fri               | 2025-01-04T00:00:00Z | 2025-01-05T00:00:00Z
    UTC                 | 0 0 29 FEB *                 | 2025-01-01T00:00:00Z | 2028-02-29T00:00:00Z
    UTC                 | 0 0 30 2 *                   | 2025-01-01T00:00:00Z | never
    UTC                 | CRON_TZ=Asia/Tokyo 0 9 * * * | 2025-01-01T01:00:00Z | 2025-01-02T00:00:00Z
    Asia/Kathmandu      | 0 9 * * mon-fri              | 2025-01-03T04:00:00Z | 2025-01-06T03:15:00Z
    Europe/Paris        | 30 2 * * *                   | 2025-03-29T12:00:00Z | 2025-03-31T00:30:00Z
    Europe/Paris        | 30 2 * * *                   | 2024-10-26T12:00:00Z | 2024-10-27T00:30:00Z
    Europe/Paris        | 30 2 * * *                   | 2024-10-27T00:30:00Z | 2024-10-27T01:30:00Z
    America/New_York    | 30 2 * * *                   | 2025-03-08T12:00:00Z | 2025-03-10T06:30:00Z
    America/New_York    | 30 1 * * *                   | 2024-11-03T05:30:00Z | 2024-11-03T06:30:00Z
    America/New_York    | 0 2 * * *                    | 2024-11-03T06:10:00Z | 2024-11-03T07:00:00Z
    America/Santiago    | 0 0 * * *                    | 2024-09-07T12:00:00Z | 2024-09-09T03:00:00Z
    America/Santiago    | 0 6 * * sat                  | 2024-09-07T12:00:00Z | 2024-09-08T09:00:00Z
    Africa/Cairo        | 0 6 * * fri                  | 2024-04-24T12:00:00Z | 2024-05-03T03:00:00Z
    Australia/Lord_Howe | 15 6 * * *                   | 2024-10-05T12:00:00Z | 2024-10-06T19:15:00Z
    Australia/Lord_Howe | 15 6 * * *                   | 2024-04-06T12:00:00Z | 2024-04-07T19:45:00Z";

#[test]
fn the_next_time_is_the_one_that_keda_finds() {
    for row in NEXT.lines() {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let (zone, schedule) = (
            Zone::parse(cells[0]).unwrap(),
            Schedule::parse(cells[1]).unwrap(),
        );
        let next = walk::next(&schedule, &zone.rules, cells[2].parse().unwrap());
        assert_eq!(
            next.map_or("never".into(), |time| time.to_string()),
            cells[3],
            "{row}"
        );
    }
}

#[test]
fn the_search_ends_at_a_day_that_a_zone_left_out() {
    let zone = Zone::parse("Pacific/Apia").unwrap();
    let schedule = Schedule::parse("0 12 31 12 *").unwrap();
    let now = "2011-12-28T00:00:00Z".parse().unwrap();
    assert!(walk::next(&schedule, &zone.rules, now).is_none_or(|next| next > now));
}

#[test]
fn what_keda_refuses_is_refused() {
    for text in [
        "@daily",
        "* * * *",
        "0 * * * * *",
        "60 * * * *",
        "* * 0 * *",
        "* * * 13 *",
        "* * * * 7",
        "* * L * *",
        "* * * * 5#2",
        "5-1 * * * *",
        "1-2-3 * * * *",
        "*/0 * * * *",
        "1/2/3 * * * *",
        "-1 * * * *",
        "* * * * fri-sun",
        "TZ=Nowhere * * * * *",
    ] {
        assert!(Schedule::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_window_includes_its_start_and_not_its_end() {
    for (start, end, time, open) in [
        ("0 8 * * *", "0 18 * * *", "07:59:59.9", false),
        ("0 8 * * *", "0 18 * * *", "08:00:00", true),
        ("0 8 * * *", "0 18 * * *", "17:59:59.9", true),
        ("0 8 * * *", "0 18 * * *", "18:00:00", false),
        ("0 22 * * *", "0 6 * * *", "03:00:00", true),
        ("0 22 * * *", "0 6 * * *", "12:00:00", false),
        // The day is a Saturday. An end that comes before any start leaves the window open.
        ("0 8 * * 1-5", "0 18 * * 1-5", "12:00:00", false),
        ("0 8 * * 1-5", "0 18 * * *", "07:00:00", true),
        ("0 8 * * *", "0 8 * * 0-6", "12:00:00", true),
        ("0 0 30 2 *", "0 18 * * *", "20:00:00", true),
        ("0 8 * * *", "0 0 30 2 *", "12:00:00", false),
    ] {
        let cron = Cron {
            start: Schedule::parse(start).unwrap(),
            end: Schedule::parse(end).unwrap(),
            zone: Zone::parse("Asia/Tokyo").unwrap(),
            replicas: 1,
        };
        let now = format!("2025-01-04T{time}+09:00").parse().unwrap();
        assert_eq!(cron.is_open(now), open, "{start} to {end} at {time}");
    }
}
