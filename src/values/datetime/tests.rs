use super::*;

fn at(text: &str) -> i64 {
    parse_timestamp(text).unwrap()
}

fn interval(text: &str) -> Interval {
    Interval::parse(text, None, None).unwrap()
}

#[test]
fn timestamps_are_read_only_if_unambiguous() {
    for (text, expected) in [
        ("2026-01-31 12:30+05:30", "2026-01-31T07:00:00Z"),
        ("Jan 31, 2026 1:02 pm", "2026-01-31T13:02:00Z"),
        ("2026-12-31 24:00", "2027-01-01T00:00:00Z"),
        ("2026-07-01 12:00 CET", "2026-07-01T11:00:00Z"),
        ("2026-03-08 02:30 America/New_York", "2026-03-08T07:30:00Z"),
        ("2026-11-01 01:30 America/New_York", "2026-11-01T06:30:00Z"),
        ("2500-07-01 12:00 europe/oslo", "2500-07-01T10:00:00Z"),
    ] {
        assert_eq!(timestamp_text(at(text)).unwrap(), expected, "{text}");
    }
    for text in ["01/02/2026", "now", "infinity", "2026-02-30", "10000-01-01", "2026-01-01 12:00 UTC+3", ""] {
        assert!(parse_timestamp(text).is_err(), "{text}");
    }
    assert!(parse_time("24:00").is_err());
    assert!("+05:30".parse::<Zone>().is_err());
}

#[test]
fn intervals_are_read_and_written() {
    for (text, expected) in [
        ("1h30m", "01:30:00"),
        ("1.5 months ago", "-1 mons -15 days"),
        ("-1 2:03:04.50", "-1 days +02:03:04.5"),
        ("P1Y2M3DT4H", "1 year 2 mons 3 days 04:00:00"),
        ("2000 nanoseconds", "00:00:00.000002"),
    ] {
        assert_eq!(interval(text).to_string(), expected, "{text}");
    }
    for text in ["1 nanosecond", "1 day 1 day", "9999999999 days", ""] {
        assert!(Interval::parse(text, None, None).is_err(), "{text}");
    }
}

#[test]
fn months_and_zones_follow_the_calendar() {
    let day_in = |time, zone| truncate_in(Unit::Day, at(time), Zone::parse_with_iso_offset(zone).unwrap());
    for (result, expected) in [
        (interval("1 month 1 day").add_to(at("2024-01-31")), "2024-03-01"),
        (bin(interval("2 months"), at("2026-03-30"), at("2026-01-31")), "2026-01-31"),
        (bin(interval("1 hour"), at("1969-12-31 23:59"), 0), "1969-12-31 23:00"),
        (day_in("2026-01-01 20:00", "+05:30"), "2026-01-01 18:30"),
        (day_in("2026-11-01 12:00", "America/Havana"), "2026-11-01 05:00"),
    ] {
        assert_eq!(result, Ok(at(expected)), "{expected}");
    }
}

#[test]
fn patterns_write_and_read() {
    for (pattern, text, time) in [
        ("FMDay, FMMonth FMDDth YYYY HH12:MI am", "Saturday, January 31st 2026 01:02 pm", "2026-01-31 13:02"),
        ("YYYYMMDD\"T\"HH24MISS.MS", "20260131T130203.450", "2026-01-31 13:02:03.45"),
        ("IYYY-IW-ID", "2026-53-5", "2027-01-01"),
        ("%Y-%m-%d %H", "2026-01-31 13", "2026-01-31 13:00"),
        ("%Y-%m %Z", "2026-02 UTC", "2026-02-01"),
        ("%s", "86400", "1970-01-02"),
    ] {
        let template: Template = pattern.parse().unwrap();
        let mut written = String::new();
        template.write(Temporal::Timestamp(at(time)), true, &mut written).unwrap();
        assert_eq!(written, text);
        assert_eq!(template.read_timestamp(text), Ok(at(time)), "{pattern}");
    }
}
