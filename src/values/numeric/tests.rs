//! The expected values are PostgreSQL 15's.

use super::*;

fn number(text: &str) -> Numeric {
    text.parse().unwrap()
}

#[test]
fn results_have_postgresqls_digits_and_scale() {
    type Function = fn(&Numeric, &Numeric) -> Result<Numeric, String>;
    let cases: [(Function, &str, &str, Option<&str>); 16] = [
        (Numeric::add, "1.50", "-2", Some("-0.50")),
        (Numeric::multiply, "1.50", "2.0", Some("3.000")),
        (Numeric::multiply, "1e999", "10", None),
        (Numeric::divide, "2", "-3", Some("-0.66666666666666666667")),
        (Numeric::divide, "10.00", "4", Some("2.5000000000000000")),
        (Numeric::divide, "1", "0.0", None),
        (Numeric::remainder, "-7.5", "2", Some("-1.5")),
        (Numeric::lcm, "0.4", "0.60", Some("1.20")),
        (Numeric::power, "-2", "-3", Some("-0.1250000000000000")),
        (Numeric::power, "0.9999999999999995", "1.1", Some("0.9999999999999994")),
        (Numeric::power, "2", "2000000000", None),
        (Numeric::log, "2", "8", Some("3.0000000000000000")),
        (Numeric::log, "1", "8", None),
        (|value, _| value.sqrt(), "2", "0", Some("1.414213562373095")),
        (|value, _| value.ln(), "2", "0", Some("0.6931471805599453")),
        (|value, _| value.exp(), "1", "0", Some("2.7182818284590452")),
    ];
    for (function, left, right, expected) in cases {
        let result = function(&number(left), &number(right)).ok().map(|value| value.to_string());
        assert_eq!(result.as_deref(), expected, "{left}, {right}");
    }
}

#[test]
fn a_power_too_small_to_show_is_zero() {
    let power = number("0.999999999975").power(&number("1e14")).unwrap();
    assert_eq!((power.scale(), power.trim_scale().to_string().as_str()), (1000, "0"));
}

#[test]
fn decimals_round_on_both_sides_of_the_point() {
    assert_eq!(round_decimal(-125, 2, 1, Rounding::HalfAway), Ok(-13));
    assert_eq!(round_decimal(1999, 1, -2, Rounding::TowardZero), Ok(100));
    assert_eq!(round_decimal(-1, 2, 0, Rounding::Floor), Ok(-1));
    assert_eq!(round_decimal(i128::MIN, 38, i64::MIN, Rounding::HalfAway), Ok(0));
    assert!(round_decimal(i128::MAX, 0, -1, Rounding::Ceiling).is_err());
}

#[test]
fn sort_keys_keep_their_stored_layout_and_order() {
    let key = |text: &str| {
        let mut out = Vec::new();
        number(text).put_sort_key(&mut out);
        out
    };
    assert_eq!(key("0.00"), [2]);
    assert_eq!(key("12.300"), [3, 128, 1, 13, 31, 0]);
    assert_eq!(key("-0.05"), [1, 128, 1, 204, 255]);
    let ascending = ["-1e999", "-1.01", "-1", "-1e-1000", "0", "0.099", "1", "1.0001", "10", "1e999"].map(key);
    assert!(ascending.is_sorted_by(|left, right| left < right));
}

#[test]
fn doubles_print_as_they_read() {
    for text in ["-0", "0.0001", "1.5e-05", "100000000000000", "1e+15", "9.999999999999999e+22", "5e-324", "-Infinity"]
    {
        assert_eq!(double_text(parse_double(text).unwrap()), text);
    }
    assert!(parse_double("1e400").is_err());
    assert!(parse_double("1e-400").is_err());
}

#[test]
fn templates_place_digits_signs_and_padding() {
    for (value, template, expected) in [
        ("-1234.565", "$999,999.99", "$  -1,234.57"),
        ("0.5", "99.99", "   .50"),
        ("0", "FM9.99", "0."),
        ("12.5", "FM0000.909", "0012.50"),
        ("12", "999S", " 12+"),
        ("-12", "MI999", "- 12"),
        ("123", "99.9", " ##.#"),
    ] {
        assert_eq!(template.parse::<NumberTemplate>().unwrap().write(&number(value)).unwrap(), expected);
    }
    assert!("L999".parse::<NumberTemplate>().is_err());
}
