use super::super::text::array_text;
use super::*;

#[test]
fn groups_are_as_in_postgresql() {
    let cases = [
        ("a|ab", "", "ab", "{ab}"),
        ("(a|ab)(c|bcd)(d*)", "", "abcd", "{ab,c,d}"),
        (r"(.*?)(\d+)(.*)", "", "abc01234xyz", r#"{abc,0,""}"#),
        ("(a*)+", "", "aa", r#"{""}"#),
        ("(?:(a)|b)*", "", "ab", "{NULL}"),
        (r"\m\w+\M", "", "½été!", "{été}"),
        ("^b.*", "n", "a\nbc\nd", "{bc}"),
        ("***=A.", "i", "aba.", "{a.}"),
        (r"(?<name>\p{Lu})\z", "", "AÉ", "{É}"),
    ];
    for (source, flags, text, want) in cases {
        let groups = Pattern::get(source, flags).unwrap().groups(text).unwrap().unwrap();
        assert_eq!(array_text(groups.into_iter()), want, "{source}");
    }
}

#[test]
fn empty_matches_are_replaced_but_do_not_split() {
    let pattern = Pattern::get("(b*)", "g").unwrap();
    assert_eq!(pattern.replace("ébc", r"<\1>", 1, None).unwrap(), "<>é<b><>c<>");
    assert_eq!(pattern.split("ébc").unwrap(), ["é", "c"]);
}

#[test]
fn what_cannot_be_matched_as_in_postgresql_is_refused() {
    for source in [r"(a)\1", "a(?=b)", r"\bword", "(a{999}){999}", &"(".repeat(9999)] {
        assert!(Pattern::get(source, "").is_err(), "{source}");
    }
    assert!(Pattern::get("a{200}", "").unwrap().is_match(&"b".repeat(1 << 20)).is_err());
}
