use super::*;

#[test]
fn strings_are_as_in_postgresql() {
    let cases = [
        (Ok(upper("straße ᾳ")), "STRAßE ᾼ"),
        (Ok(lower("İΟΣ")), "iοσ"),
        (Ok(initcap("élan 1ST x²y")), "Élan 1st X²Y"),
        (substring("héllo", -1, Some(4)).map(String::from), "hé"),
        (overlay("abc", "x", 3, Some(-1)), "abxbc"),
        (split_part("aaa", "aa", -1).map(String::from), "a"),
        (pad("é", 4, "xy", true), "xyxé"),
        (pad("a", i64::MAX, "", false), "a"),
        (translate("abc", "aba", "x"), "xc"),
        (format("%2$-3s|%1$L|%%", &[Some("a'\\"), Some("é")]), r"é  |E'a''\\'|%"),
        (encode(&[0, b'\\', 200], "escape"), r"\000\\\310"),
        (decode("YQ", "base64").map(|bytes| bytes_text(&bytes)), r"\x61"),
        (
            parse_array(r#"{ a b ,"null",nULL,\ }"#).map(|array| array_text(array.iter().map(Option::as_deref))),
            r#"{"a b","null",NULL," "}"#,
        ),
    ];
    for (got, want) in cases {
        assert_eq!(got.as_deref(), Ok(want));
    }
}

#[test]
fn results_over_the_limit_are_refused() {
    let long = "a".repeat(5000);
    assert!(repeat("ab", i64::MAX).is_err());
    assert!(pad("a", i64::MAX, "é", true).is_err());
    assert!(replace(&long, "a", &long).is_err());
    assert!(format("%99999999s", &[None]).is_err());
}
