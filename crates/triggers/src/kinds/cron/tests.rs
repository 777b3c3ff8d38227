//! Schedules and windows, against a scan of every minute and the times that robfig/cron gives.

use jiff::{SignedDuration, civil::DateTime};

use super::*;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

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
        // The day is a Saturday.
        ("0 8 * * 1-5", "0 18 * * 1-5", "12:00:00", false),
        ("0 9 * * 1-5", "0 17 * * *", "12:00:00", false),
        ("0 8 * * *", "0 18 * * 1-5", "20:00:00", true),
        ("0 8,12 * * *", "0 18 * * *", "09:00:00", true),
        // A start wins over an end in the same minute.
        ("0 * * * *", "0 0 * * *", "00:30:00", true),
        ("0 0 * * *", "0 * * * *", "00:30:00", true),
        ("0 0 * * *", "0 * * * *", "01:00:00", false),
        // Dates that are rare, or do not exist.
        ("0 0 29 2 *", "0 0 1 2 *", "12:00:00", true),
        ("0 0 29 2 *", "0 0 1 3 *", "12:00:00", false),
        ("0 0 30 2 *", "0 18 * * *", "12:00:00", false),
        ("0 8 * * *", "0 0 30 2 *", "07:00:00", true),
        ("0 0 31 4 *", "0 0 30 2 *", "12:00:00", false),
    ] {
        let now = format!("2025-01-04T{time}+09:00").parse().unwrap();
        let cron = window(start, end, "Asia/Tokyo");
        assert_eq!(cron.is_open(now), open, "{start} to {end} at {time}");
    }
}

fn window(start: &str, end: &str, zone: &str) -> Cron {
    Cron {
        start: Schedule::parse(start).unwrap(),
        end: Schedule::parse(end).unwrap(),
        zone: Zone::parse(zone).unwrap(),
        replicas: 1,
    }
}

#[test]
fn a_change_of_the_clocks_loses_no_start_and_no_end() {
    for (start, end, time, open) in [
        // Paris skips from 02:00 to 03:00.
        ("30 2 * * *", "0 6 * * *", "2025-03-30T01:59+01", false),
        ("30 2 * * *", "0 6 * * *", "2025-03-30T03:00+02", true),
        ("0 22 * * *", "30 2 * * *", "2025-03-30T01:59+01", true),
        ("0 22 * * *", "30 2 * * *", "2025-03-30T03:00+02", false),
        ("0 2 * * *", "30 2 * * *", "2025-03-30T03:00+02", false),
        ("30 2 * * *", "0 3 * * *", "2025-03-30T03:00+02", false),
        // It repeats that hour.
        ("30 2 * * *", "0 6 * * *", "2025-10-26T02:10+02", false),
        ("30 2 * * *", "0 6 * * *", "2025-10-26T02:10+01", true),
        ("0 22 * * *", "30 2 * * *", "2025-10-26T02:10+01", false),
        ("0 2 * * *", "30 2 * * *", "2025-10-26T02:10+01", true),
        // 2100 is no leap year, so this start is almost eight years old.
        ("0 1 29 2 *", "0 0 29 2 *", "2104-02-28T12:00+01", true),
    ] {
        let cron = window(start, end, "Europe/Paris");
        assert_eq!(
            cron.is_open(time.parse().unwrap()),
            open,
            "{start} to {end} at {time}"
        );
    }
}

#[test]
fn keda_differs_only_where_starts_and_ends_do_not_take_turns() {
    let from = "2025-01-01T00:00Z".parse().unwrap();
    for (start, end, difference) in [
        ("0 8 * * 1-5", "0 18 * * 1-5", None),
        ("0 22 * * *", "0 6 * * *", None),
        ("0 0 * * 1-5", "0 0 * * 2-6", None),
        ("50 * * * *", "10 * * * *", None),
        ("*/2 * * * *", "1/2 * * * *", None),
        ("0 0 29 2 *", "0 0 1 3 *", Some("2025-01-01T00:00Z")),
        ("0 9 * * 1-5", "0 17 * * *", Some("2025-01-03T17:00+01")),
        ("0 9 1-30 * *", "0 17 * * *", Some("2025-01-30T17:00+01")),
        ("30 2 * * *", "0 6 * * *", Some("2025-03-29T06:00+01")),
        ("0 0 30 2 *", "0 6 * * *", Some("2025-01-01T00:00Z")),
    ] {
        assert_eq!(
            keda::first_difference(&window(start, end, "Europe/Paris"), from),
            difference.map(|time| time.parse().unwrap()),
            "{start} to {end}"
        );
    }
}

fn any_schedule(random: &mut fastrand::Rng) -> String {
    let fields: [&[&str]; 5] = [
        &["0", "0", "30", "15,45", "*/20", "59", "*"],
        &["*", "0", "1", "2", "3", "23", "1-3", "*/6", "9,17"],
        &["*", "*", "*", "*", "*/2", "1,8,29-31"],
        &["*", "*", "*", "*", "3,4,9,10", "2,11,12"],
        &["*", "*", "*", "1-5", "0", "5,6"],
    ];
    fields.map(|it| it[random.usize(..it.len())]).join(" ")
}

fn fits(schedule: &Schedule, time: DateTime) -> bool {
    schedule.minutes.has(time.minute())
        && schedule.hours.has(time.hour())
        && schedule.months.has(time.month())
        && schedule.has_day(time.date())
}

#[test]
fn a_window_is_what_a_scan_of_every_minute_finds() {
    // Each scan takes in a change of the clocks: at night, at midnight, by half an hour or by a day.
    let places = [
        ("UTC", "2024-02-26"),
        ("Europe/Paris", "2025-03-26"),
        ("Europe/Paris", "2025-10-22"),
        ("America/Santiago", "2024-09-04"),
        ("America/Santiago", "2025-04-02"),
        ("Australia/Lord_Howe", "2024-04-03"),
        ("Australia/Lord_Howe", "2024-10-02"),
        ("Pacific/Apia", "2011-12-26"),
    ];
    let mut compared = 0;
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (zone, day) = places[random.usize(..places.len())];
        let (start, end) = (any_schedule(random), any_schedule(random));
        let cron = window(&start, &end, zone);
        let mut at: Timestamp = format!("{day}T00:00Z").parse().unwrap();
        let (mut shown, mut open) = (cron.zone.rules.to_datetime(at), None);
        for _ in 0..7 * 24 * 60 {
            at += MINUTE;
            let (time, was_open) = (cron.zone.rules.to_datetime(at), open);
            // This passes through the times that the clocks skip.
            let mut passed = time.min(shown + MINUTE);
            while passed <= time {
                if fits(&cron.start, passed) {
                    open = Some(true);
                } else if fits(&cron.end, passed) {
                    open = Some(false);
                }
                passed += MINUTE;
            }
            let jumped = time != shown + MINUTE;
            shown = time;
            if let Some(open) = open
                && (jumped || was_open != Some(open) || random.u8(..50) == 0)
            {
                let within = SignedDuration::from_millis(random.i64(0..60_000));
                for at in [at, at + within] {
                    assert_eq!(
                        cron.is_open(at),
                        open,
                        "seed {seed}: {start} to {end} at {at} in {zone}"
                    );
                }
                compared += 1;
            }
        }
    }
    assert!(compared > 10_000, "{compared}");
}
