use std::collections::BTreeMap;

use serde::Deserialize;
use siding_core::engine::Order;
use siding_core::units::HumanDuration;

use super::*;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Settings {
    name: String,
    topics: Vec<String>,
    attempts: u32,
    create: bool,
    order: Order,
    timeout: Option<HumanDuration>,
    properties: BTreeMap<String, String>,
}

const SECRET: &str = "hunter2\"\nattempts: 9 # ${N}";

fn parse(text: &str) -> Result<Settings, String> {
    let lookup = |name: &str| [("N", "5"), ("SECRET", SECRET)].iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
    Document::with_variables("f.yaml", text, &lookup).and_then(|it| it.parse()).map_err(|error| error.to_string())
}

#[test]
fn variables_fill_any_value_and_never_change_the_structure() {
    let text =
        "name: ${SECRET}\ntopics: [${T:a:1,b}, \"x${N}\", $${N}]\nattempts: ${N}\ncreate: ${C:true}\ntimeout: ${T:}";
    let topics = ["a:1,b", "x5", "${N}"].map(String::from).to_vec();
    assert_eq!(
        parse(text),
        Ok(Settings { name: SECRET.into(), topics, attempts: 5, create: true, ..Settings::default() })
    );
}

#[test]
fn a_file_from_windows_reads_the_same() {
    let text = "# ${UNSET} in a comment\nname: |\n  a\n  b\nproperties: {acks: -1, id: 007, on: no}\n";
    assert_eq!(parse(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), parse(text));
    assert_eq!(parse(text).unwrap().properties.into_values().collect::<Vec<_>>(), ["-1", "007", "no"]);
}

#[test]
fn an_error_points_at_its_line() {
    let expected = "f.yaml:2:1: unknown key `topic`; did you mean `topics`?\n  2 | topic: [a]\n    | ^";
    assert_eq!(parse("name: x\ntopic: [a]").unwrap_err(), expected);
    for (text, start) in [
        ("order: keys", "f.yaml:1:8: `keys` is not known here; did you mean `key`?"),
        ("name: a\ntimeout: 30", "f.yaml:2:10: \"30\" is not a duration"),
        ("name: a\nname: b", "f.yaml:2:1: `name` is given twice"),
        ("name:\ncreate: true", "f.yaml:1:1: expected text, but the value is missing"),
        ("create: yes", "f.yaml:1:9: expected true or false"),
        ("topics: a", "f.yaml:1:9: expected a list"),
        ("name: ${UNSET}", "f.yaml:1:7: the environment variable UNSET is not set"),
        ("name: ${A:-b}", "f.yaml:1:7: `${A:-` is the shell's form"),
        ("name: a: b", "f.yaml:1:8: invalid YAML"),
        ("name: a\n---\nname: b", "f.yaml:3:1: a second YAML document"),
        ("# nothing", "f.yaml: the file is empty"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn an_error_shows_no_secret() {
    for key in ["timeout", "order", "attempts", "create", "topics", "properties"] {
        let error = parse(&format!("{key}: ${{SECRET}}")).unwrap_err();
        assert!(error.contains("${SECRET}") && !error.contains("hunter2"), "{error}");
    }
    assert!(!parse("sasl.password: hunter2").unwrap_err().contains("hunter2"));
}

#[test]
fn aliases_work_but_cannot_multiply_without_end() {
    assert_eq!(parse("name: &n a\ntopics: [*n]").unwrap().topics, ["a"]);
    let levels = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    assert!(parse(&format!("a0: &a0 x\n{}", levels.collect::<String>())).unwrap_err().contains("too large"));
}
