use proptest::prelude::*;
use siding_core::Header;

use super::*;
use crate::testing::{any_json, seeded};

fn run(program: &Program, json: &str) -> Result<Option<String>, Error> {
    let headers =
        [Header::text("type", "old"), Header::text("type", "new"), Header { name: b"raw", value: Some(b"\xff") }];
    let record = Record::new(7, Some(1000), Some(b"k1"), None, &headers);
    let output = program.map(json.as_bytes(), &Variables { topic: "in", partition: 3, record: &record })?;
    Ok(output.map(|bytes| String::from_utf8(bytes).unwrap()))
}

fn map(code: &str, json: &str) -> String {
    match run(&Program::compile(code).unwrap(), json) {
        Ok(output) => output.unwrap_or_else(|| "(none)".into()),
        Err(error) => format!("error: {error}"),
    }
}

#[test]
fn programs_give_what_jq_gives() {
    let input = r#"{"b": 2, "a": [3, 1, 2], "s": "héllo \"w\"", "o": {"x": null, "y": [{"z": 1}, {"z": 2}]}}"#;
    for (code, expected) in [
        ("{b, n: (.a | length)}", r#"{"b":2,"n":3}"#),
        ("del(.b, .o, .missing.deeper)", r#"{"a":[3,1,2],"s":"héllo \"w\""}"#),
        (".a | del(.[0, 2])", "[1]"),
        (".a | del(.[1:])", "[3]"),
        (".o | del(.y[] | select(.z == 1))", r#"{"x":null,"y":[{"z":2}]}"#),
        ("null | .a.b[1] = 1", r#"{"a":{"b":[null,1]}}"#),
        (".a | [sort, min, add, add / length, .[-1], .[1:], . - [1], index(1)]", "[[1,2,3],1,6,2,2,[1,2],[3,2],1]"),
        (
            ".s | [.[1:3], length, ascii_upcase, split(\" \")[0], test(\"l+o\")]",
            r#"["él",9,"HéLLO \"W\"","héllo",true]"#,
        ),
        (r#".s | gsub("[lw]"; "_")"#, r#""hé__o \"_\"""#),
        (
            r#"[.b, null, "x"] | join("-"), @csv | [.]"#,
            "error: the program gave several results; wrap it in [ ] to make one array",
        ),
        (r#"[.b, null, "x\"\t"] | [join("-"), @csv, @tsv]"#, r#"["2--x\"\t","2,,\"x\"\"\t\"","2\t\tx\"\\t"]"#),
        (".o | with_entries(select(.value != null)) | [paths]", r#"[["y"],["y",0],["y",0,"z"],["y",1],["y",1,"z"]]"#),
        (
            r#"{a: {x: 1}} * {a: {y: 2}} | [., keys, has("a"), contains({a: {x: 1}})]"#,
            r#"[{"a":{"x":1,"y":2}},["a"],true,true]"#,
        ),
        (
            r#"[("12.50" | tonumber), (.b | IN(1, 2)), (.o | tojson | fromjson | .x), (0 | todate)]"#,
            r#"[12.50,true,null,"1970-01-01T00:00:00Z"]"#,
        ),
        ("def depth(f): if f then 1 + (.[0] | depth(f)) else 0 end; [[[0]]] | depth(isarray)", "3"),
        ("select(.b > 2)", "(none)"),
        (".s.x", r#"error: cannot index a string with "x""#),
        (".s + .b", "error: cannot add a string and a number"),
        (r#"error("no \(.b)")"#, "error: no 2"),
        ("[$key, $headers.type, $topic, $partition, $offset, $timestamp]", r#"["k1","new","in",3,7,1000]"#),
        ("$headers.raw | @base64", r#""/w==""#),
    ] {
        assert_eq!(map(code, input), expected, "{code}");
    }
}

#[test]
fn untouched_numbers_keep_their_digits_and_keys_their_order() {
    let numbers = r#""z":1.10,"y":-0,"x":123456789012345678901234567890,"w":1E+400,"v":0.1000000000000000055511"#;
    assert_eq!(map("del(.k) | .a += 1", &format!(r#"{{"k":0,{numbers},"a":1}}"#)), format!(r#"{{{numbers},"a":2}}"#));
    assert_eq!(map(". + 1", "9223372036854775807"), "9223372036854775808");
}

#[test]
fn only_strict_json_goes_in_or_comes_out() {
    for json in ["NaN", "{\"a\":1} 2", "{\"a\":1,\"b\":[1,]}", "# no\n1", &"[".repeat(100_000)] {
        assert!(matches!(run(&Program::compile(".a").unwrap(), json), Err(Error::NotJson(_))), "{json:.20}");
    }
    for code in ["nan", "[infinite]", "$headers.raw", "{(1): 2}", "reduce range(130) as $i (0; [.])"] {
        assert!(map(code, "0").starts_with("error: "), "{code}");
    }
}

#[test]
fn no_record_outlasts_the_budget() {
    for code in [
        "until(false; .)",
        "try last(repeat(1)) catch 0",
        "def f: 1 + f; f",
        "def f(g): f(g | g); f(.)",
        "[range(.)]",
        "last(range(.))",
        "\"x\" * .",
        "[] | .[1000000000000] = 1",
        "reduce range(.) as $i (0; [.])",
        "reduce range(.) as $i (\"x\"; . + .)",
        "reduce range(.) as $i (3; . * .)",
        "reduce range(60) as $i (0; [., .])",
        "reduce range(60) as $i (0; [., .]) | . == .",
        "null | path(until(false; .a))",
        "null | path(getpath([range(100000)]))",
        "null | setpath([range(100000)]; 1)",
        "\"a\" * 100000 | test(\"(a{999}){999}\")",
    ] {
        let result = map(code, "1000000000000");
        assert!(result.starts_with("error: the program was stopped"), "{code}: {result:.80}");
    }
}

#[test]
fn large_records_fit_the_budget() {
    let bills: Vec<_> = (0..20_000).map(|n| format!(r#"{{"n":{n},"k":"key{n}"}}"#)).collect();
    let json = format!("[{}]", bills.join(","));
    assert_eq!(map("del(.[].x.y) | map(.n) | add", &json), "199990000");
    assert_eq!(map("map(.k) | join(\"\") | length", &json), "148890");
    assert_eq!(map("INDEX(.k) | length", &json), "20000");
    assert_eq!(map("sort_by(.k) | .[0].n", &json), "0");
    let deep = format!("{}1{}", "[".repeat(127), "]".repeat(127));
    assert_eq!(map("walk(.) | [..] | length", &deep), "128");
}

#[test]
fn a_wrong_program_is_told_where_and_why() {
    for (code, message) in [
        (".a ==", "invalid jq at its end: expected a value or a path"),
        (".a == 'x'", "invalid jq at character 7: strings are written in double quotes"),
        (".a | lenght", "invalid jq at character 6: there is no function `lenght`; did you mean `length`?"),
        ("status == 1", "invalid jq at character 1: there is no function `status`; a field is written `.status`"),
        ("env", "invalid jq at character 1: `env` is not available in Siding"),
    ] {
        assert_eq!(Program::compile(code).unwrap_err().to_string(), message);
    }
    for code in ["$ENV", "halt", "input", "debug", "import \"a\" as a; ."] {
        assert!(Program::compile(code).is_err(), "{code}");
    }
}

fn any_program() -> impl Strategy<Value = String> {
    let leaves = [".", ".a", ".b.a", ".c?", ".[0]", ".[]?", "{a}", "1", "\"a\"", "not", "type", "has(\"a\")", "length"];
    let forms = [
        "(X | Y)",
        "(X // Y)",
        "(X and Y)",
        "(X == Y)",
        "(X + Y)",
        "(X, Y)",
        "{a: X, b: Y}",
        "(select(X) | Y)",
        "if X then Y end",
        "(try X catch Y)",
        "(X).a",
        "(X)[Y]",
        "(X as $v | [$v, Y])",
        "\"\\(X)\"",
    ];
    prop::sample::select(leaves.map(String::from).to_vec()).prop_recursive(3, 12, 2, move |inner| {
        (prop::sample::select(forms.to_vec()), inner.clone(), inner)
            .prop_map(|(form, x, y)| form.replace('X', &x).replace('Y', &y))
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn skipping_unneeded_fields_changes_no_result(code in any_program(), inputs in prop::collection::vec(any_json(), 20)) {
        let pruning = Program::compile(&format!("[{code}]")).unwrap();
        let whole = Program::compile(&format!("def unused: .; [{code}]")).unwrap();
        prop_assert_eq!(&whole.0.need, &Need::Whole);
        for input in inputs {
            prop_assert_eq!(run(&pruning, &input.to_string()), run(&whole, &input.to_string()), "{}", input);
        }
    }
}
